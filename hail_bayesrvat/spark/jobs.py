"""Spark's running jobs: showing them, and stopping them."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import hail as hl
from pyspark import SparkContext
from tqdm.auto import tqdm

from ..failures import QUIET_SECONDS, STOP_SIGNALS, Stop, was_interrupted


@contextmanager
def progress(title: str) -> Iterator[None]:
    """A bar of Spark's finished tasks, in a notebook or a terminal, once the work has taken a few seconds."""
    tracker, done = hl.spark_context().statusTracker(), threading.Event()

    def follow() -> None:
        if done.wait(QUIET_SECONDS):
            return
        # None leaves the bar out of a log file or a pipe.
        with tqdm(desc=title, unit="task", leave=False, disable=None) as bar:
            while not (bar.disable or done.is_set()):
                stages = [stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage]
                total, finished = sum(s.numTasks for s in stages), sum(s.numCompletedTasks for s in stages)
                if total and (total != bar.total or finished < bar.n):
                    bar.reset(total)
                bar.update(max(finished - bar.n, 0))
                done.wait(2)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        done.set()
        follower.join()


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C, or a notebook's stop button, cancels Spark's jobs and raises KeyboardInterrupt.

    Left alone, Java carries on and PySpark waits for it. PySpark's own handler calls Java in the middle of another
    call, which ends in an unrelated error. So the jobs are cancelled from a thread with a connection of its own.
    """
    context, done, cancelling = hl.spark_context(), threading.Event(), []

    def cancel() -> None:
        # Again and again, since a query that was being planned starts its jobs later.
        with suppress(Exception):
            context.cancelAllJobs()
            while not done.wait(0.2):
                context.cancelAllJobs()

    def interrupt(then: Any, *arguments: Any) -> None:
        cancelling.append(threading.Thread(target=cancel, daemon=True))
        cancelling[-1].start()
        then(*arguments)

    with ExitStack() as handlers:
        for number in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            handler = signal.getsignal(number)
            if getattr(handler, "__module__", "") == SparkContext.__module__:
                handler = signal.default_int_handler
            if handler is signal.default_int_handler or isinstance(handler, Stop):
                handlers.callback(signal.signal, number, signal.signal(number, partial(interrupt, handler)))
        try:
            yield
        except Exception as error:
            if was_interrupted(error):
                raise KeyboardInterrupt from None
            raise
        finally:
            done.set()
            for thread in cancelling:
                thread.join()
