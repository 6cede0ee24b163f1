"""This machine's cores as the pipeline's workers."""

import multiprocessing
import os
import pickle
import signal
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm.auto import tqdm

from ..data.types import Array
from ..failures import QUIET_SECONDS, WORKER_DIED, RunError
from ..formats.leftovers import temporary_folder
from .parts import Part
from .source import Chunk
from .worker import Job


class Pool(ExitStack):
    """With one core, the work is done in this process. However the run ends, no process or file stays behind."""

    def __init__(self, n_cores: int | None = None, tmp_dir: str | None = None) -> None:
        super().__init__()
        self.n_cores = n_cores or len(getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0))
        if "://" in str(tmp_dir):
            raise ValueError(f"--tmp-dir {tmp_dir} is not a plain local folder, which a run without Spark needs")
        self._folder, self._title = Path(self.enter_context(temporary_folder(tmp_dir))), ""
        self._processes = self._start() if self.n_cores > 1 else None

    def _start(self) -> ProcessPoolExecutor:
        # A fork of this process would inherit its threads' locks. The server imports PyTorch once for all.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        for server in (resource_tracker, forkserver):
            with _deaf_to_terminal():
                server.ensure_running()
        lifeline, held = context.Pipe(duplex=False)
        processes = ProcessPoolExecutor(self.n_cores, context, _end_with, (lifeline,))
        self.callback(processes.shutdown, cancel_futures=True)
        self.callback(held.close)
        return processes

    def keep(self, read: Callable[[Chunk], Iterator[Part]], chunks: Sequence[Chunk]) -> list[Part]:
        return list(self._each(partial(_saved_parts, read, self._folder), chunks))

    def map[T](self, summarise: Callable[[Any], T], items: Sequence[Any]) -> Iterable[T]:
        return self._each(partial(_only, summarise), items)

    def private_file(self) -> Path:
        return _new_file(self._folder)

    def share(self, path: Path) -> Callable[[], str]:
        return partial(str, path)

    def test(self, job: Job, parts: list[Part], bounds: Array, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        batches: list[Any] = [([], range(*pair)) for pair in pairwise(bounds.tolist())]
        for part in parts:
            for batch in part.batches_touched(bounds):
                batches[batch][0].append(part.data)
        return self._each(partial(_test_batch, job), batches)

    def fetch(self, rows: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return rows

    @contextmanager
    def progress(self, title: str) -> Iterator[None]:
        self._title = title
        yield

    def _each[T](self, work: Callable[[Any], Iterable[T]], items: Sequence[Any]) -> Iterator[T]:
        """All that `work` yields for each item, in order."""
        done = map(work, items) if self._processes is None else self._in_processes(self._processes, work, items)
        # None leaves the bar out of a log file or a pipe.
        for results in tqdm(done, self._title, len(items), leave=False, disable=None, delay=QUIET_SECONDS):
            yield from results

    def _in_processes[T](
        self, processes: ProcessPoolExecutor, work: Callable[[Any], Iterable[T]], items: Iterable[Any]
    ) -> Iterator[Iterable[T]]:
        running: deque[Future[Path]] = deque()
        try:
            for item in items:
                running.append(processes.submit(_to_file, work, item, self.private_file()))
                if len(running) > 4 * self.n_cores:
                    yield _from_file(running.popleft().result())
            while running:
                yield _from_file(running.popleft().result())
        except BrokenProcessPool:
            raise RunError(WORKER_DIED) from None


@contextmanager
def _deaf_to_terminal() -> Iterator[None]:
    """A process that starts meanwhile never sees Ctrl-C or a hang-up, which a terminal sends to all of them."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end_with(lifeline: Connection) -> None:
    """The pipe closes when the run ends, also when its process is killed."""

    def wait() -> None:
        with suppress(EOFError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    pa.set_cpu_count(1)
    threading.Thread(target=wait, daemon=True).start()


def _new_file(folder: Path) -> Path:
    return folder / uuid.uuid4().hex


def _only[T](summarise: Callable[[Any], T], item: Any) -> list[T]:
    return [summarise(item)]


def _saved_parts(read: Callable[[Chunk], Iterator[Part]], folder: Path, chunk: Chunk) -> Iterator[Part]:
    return (part.saved(_new_file(folder)) for part in read(chunk))


def _test_batch(job: Job, batch: tuple[list[Path], range]) -> Iterator[pa.RecordBatch]:
    return job(*batch)


def _to_file(work: Callable[[Any], Iterable[Any]], item: Any, path: Path) -> Path:
    """Results wait on disk. In the pool's pipe, a worker that died while it wrote would leave the reader waiting."""
    with path.open("wb") as file:
        for result in work(item):
            pickle.dump(result, file, protocol=5)
    return path


def _from_file(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        path.unlink()
        while file.peek(1):
            yield pickle.load(file)
