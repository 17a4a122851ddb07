"""Training several runs at once, on one thread each, which uses the cores best.

A worker is `python -m` of this module, so the user's script is never imported again. It reads one
job a line, and answers on the stream that also carries its progress.
"""

import gc
import json
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from activeimg import errors
from activeimg.runs.config import Config
from activeimg.runs.folder import RunFolder
from activeimg.terminal import plain_notes
from activeimg.workflows.train import train

MAX_WORKERS = 8  # each holds its own copy of torch
ANSWER = "activeimg-answer "

log = logging.getLogger("activeimg")

Unlit = dict[Path, errors.UnlitPatternError]
"""The runs that the LEDs cannot light, with the reason."""


def train_all(jobs: Mapping[Path, Config], **options: Any) -> Unlit:
    """Train a run into each folder, with `train`'s options. A failure stops them all."""
    waiting, unlit = deque(jobs.items()), {}

    def work(trainer: Callable[..., object]) -> None:
        while True:
            try:
                folder, config = waiting.popleft()
            except IndexError:
                return
            try:
                trainer(config, out=folder, **options)
            except errors.UnlitPatternError as error:
                unlit[folder] = error

    # A finished run is only checked against the data, which is quick and may refuse the rest.
    finished = {x for x in jobs if options["resume"] and RunFolder(x).is_finished}
    for folder in finished:
        train(jobs[folder], out=folder, **options)
        waiting.remove((folder, jobs[folder]))
    if not (count := _worker_count([config for _, config in waiting])):
        work(_train_and_free)
        return unlit
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(count))
        workers = [stack.enter_context(_worker()) for _ in range(count)]
        for done in as_completed([threads.submit(work, worker) for worker in workers]):
            done.result()
    return unlit


def _train_and_free(config: Config, **options: Any) -> None:
    """A Trainer and its data refer to each other, and would hold their memory for several runs."""
    train(config, **options)
    gc.collect()


def _worker_count(configs: list[Config]) -> int:
    """Zero where the runs must train in this process."""
    import torch

    def stays_here(config: Config) -> bool:
        on_gpu = config.training.device != "cpu" and torch.cuda.is_available()
        joins_wandb = config.wandb.enabled and getattr(sys.modules.get("wandb"), "run", None)
        return bool(on_gpu or joins_wandb) or "__main__" in config.model_dump_json()

    threads = torch.get_num_threads()
    if threads == 1 or any(map(stays_here, configs)):
        return 0
    return min(threads, len(configs), MAX_WORKERS)


@contextmanager
def _worker() -> Iterator[Callable[..., None]]:
    """Start a process, and yield a stand-in for `train` that runs there."""
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    python = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8"}
    process = subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", __name__, str(log.getEffectiveLevel())],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | one_thread | python,
        encoding="utf-8",
        errors="replace",
    )
    jobs, output = process.stdin, process.stdout
    assert jobs and output

    def train_there(config: Config, out: Path, **options: bool) -> None:
        with suppress(OSError):  # it has ended, and its output says why
            print(json.dumps([config.model_dump(mode="json"), str(out), options]), file=jobs)
            jobs.flush()
        for line in output:
            progress, answered, answer = line.partition(ANSWER)
            if progress.strip():
                sys.stderr.write(f"[{out}] {progress.rstrip()}\n")
            if answered:
                if failure := json.loads(answer):
                    raise getattr(errors, failure[0], OSError)(failure[1])
                return
        raise errors.WorkerError(
            f"The process training {out} ended with status {process.wait()}. If memory ran out, "
            "set OMP_NUM_THREADS=1 to train one run at a time, and repeat with --resume."
        )

    try:
        yield train_there
    finally:
        process.kill()  # a run folder survives that, and resumes from its checkpoint
        process.wait()
        with suppress(OSError):
            jobs.close()
        output.close()


def _serve(level: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and ends this
    jobs: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read() -> None:
        for line in orders:
            jobs.put(line)
        os._exit(0)  # the parent has gone, and a resumed comparison must not meet this writer

    # Nothing else may touch the pipe: on Windows, that waits for the read to end.
    orders = os.fdopen(os.dup(0), encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=read, daemon=True).start()
    while True:
        settings, out, options = json.loads(jobs.get())
        failure = None
        try:
            with plain_notes(level):
                _train_and_free(Config.model_validate(settings), out=out, **options)
        except (errors.UserError, errors.WorkerError, OSError) as error:
            failure = type(error).__name__, str(error)
        print(ANSWER + json.dumps(failure))


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
