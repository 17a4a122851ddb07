"""How much memory this process may still take, and a clear error for a job that needs more."""

import ctypes
import errno
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from activeimg.errors import UserError

PROCESS = Path("/proc/self")
CGROUPS = Path("/sys/fs/cgroup")
# torch raises a plain RuntimeError on a CPU. So do oneDNN, and Python for a thread's stack.
EXHAUSTED = re.compile(
    r"(?i)DefaultCPUAllocator|out of memory|bad_alloc|could not create a primitive$"
    r"|can't start new thread"
)
SMALLER = "Lower training.batch_size, data.size, budget or agent.width, or use more memory."


def shared_memory() -> float:
    """The bytes that all our processes share: the machine's, or less in a container or a job."""
    return min([_physical_memory(), *_cgroup_limits()])


def free_memory() -> float:
    """The bytes that this process could still allocate if it were alone."""
    own = min(_left_under("RLIMIT_DATA", "VmData"), free_addresses())
    return min(own, shared_memory() - _in_use("RssAnon"))


def free_addresses() -> float:
    """The bytes left under `ulimit -v`, which counts mapped files too."""
    return _left_under("RLIMIT_AS", "VmSize")


def check_memory(size: float, purpose: str, fix: str, free: float | None = None) -> None:
    """Refuse to begin what needs `size` bytes, since the system may kill without a word."""
    if size > (free := free_memory() if free is None else free):
        raise UserError(
            f"{purpose} would take about {size / 1e9:,.1f} GB of memory, but "
            f"{max(free, 0) / 1e9:,.1f} GB is available. {fix}"
        )


@contextmanager
def refusing_excess() -> Iterator[None]:
    """Report an allocation that fails, however deep in a library, as a size to lower."""
    try:
        yield
    except Exception as error:
        if _is_exhaustion(error):
            raise UserError(f"This does not fit in the memory available. {SMALLER}") from error
        raise


def _is_exhaustion(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and bool(EXHAUSTED.search(str(error)))
    )


def _physical_memory() -> int:
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        is_known = ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(
            ctypes.byref(kilobytes)
        )
        return kilobytes.value * 1024 if is_known else sys.maxsize  # some virtual machines hide it
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control group and of all above it, in versions 1 and 2."""
    for controllers, group in re.findall(
        r"(?m)^\d+:(|.*memory.*):/(.*)$", _read(PROCESS / "cgroup")
    ):
        root, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        for folder in (Path(group), *Path(group).parents):
            if (limit := _read(CGROUPS / root / folder / name).strip()).isdigit():
                yield int(limit)


def _left_under(limit: str, usage: str) -> float:
    if sys.platform != "linux":  # no other system enforces these
        return math.inf
    import resource

    cap = resource.getrlimit(getattr(resource, limit))[0]
    return math.inf if cap == resource.RLIM_INFINITY else cap - _in_use(usage)


def _in_use(key: str) -> int:
    found = re.search(rf"{key}:\s*(\d+) kB", _read(PROCESS / "status"))
    return int(found[1]) * 1024 if found else 0


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""
