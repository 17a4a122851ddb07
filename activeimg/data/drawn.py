"""What the sources that draw their own specimens share."""

from collections.abc import Callable
from dataclasses import replace

from activeimg.data.cache import Contents, cached
from activeimg.data.config import DataConfig
from activeimg.data.specimens import Specimens
from activeimg.errors import UserError
from activeimg.memory import check_memory

BYTES_PER_SPECIMEN = 4096  # its name, label and digest; and signposts are drawn all at once


def drawn_specimens(
    config: DataConfig, build: Callable[[], Contents], settings: object
) -> Specimens:
    """Open or build the cache entry of `synthetic_count` specimens."""
    if config.path is not None:
        raise UserError(
            f"The {config.source} specimens are generated, so {config.path} would not be read. "
            "Leave out --data, or use the `images` preset for your own folder."
        )
    count, fix = config.synthetic_count, "Lower data.synthetic_count."
    check_memory(count * BYTES_PER_SPECIMEN, f"Drawing {count:,} specimens", fix)
    origin = (config.source, count)
    return replace(cached(build, origin=origin, version=None, settings=settings), synthetic=True)
