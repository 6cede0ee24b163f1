"""Time and memory, over Python, Java and Spark's workers."""

import os
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import hail as hl
import psutil

# Spark ends idle workers, and their time must not leave the total with them.
_CPU_SEEN = {}


def start_hail(folder, cores):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.driver.memory": "8g"}
    settings["spark.driver.extraJavaOptions"] = "-XX:-UseDynamicNumberOfCompilerThreads"
    hl.init(
        backend="spark",
        master=f"local[{cores}]",
        quiet=True,
        log=f"{folder}/hail.log",
        tmp_dir=folder,
        global_seed=0,
        spark_conf=settings,
    )


def processes():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def _cpu_seconds():
    """Of Python, Java and the workers, less Java's compiler threads: their work is not for a gene, and it dies away."""
    for process in processes():
        with suppress(psutil.Error):
            _CPU_SEEN[process.pid, 0] = sum(process.cpu_times()[:2])
            for thread in process.threads() if process.name() == "java" else ():
                with suppress(OSError), open(f"/proc/{process.pid}/task/{thread.id}/comm") as name:
                    if "Compiler" in name.read():
                        _CPU_SEEN[process.pid, thread.id] = -thread.user_time - thread.system_time
    return sum(_CPU_SEEN.values())


@contextmanager
def measured(watch_memory=False):
    """Gives `cpu` and `wall` in seconds and, if asked, peak GB.

    `memory` is that of all processes, `others` of all but this one, and `worker` what is private to one of Spark's.
    """
    found, done = SimpleNamespace(memory=0, others=0, worker=0), threading.Event()

    def watch():
        while watch_memory and not done.wait(1):
            held = {}
            for process in processes():
                with suppress(psutil.Error):
                    usage = process.memory_full_info()
                    held[process.pid] = usage.pss / 1e9
                    if "pyspark.daemon" in " ".join(process.cmdline()):
                        found.worker = max(found.worker, usage.uss / 1e9)
            found.memory = max(found.memory, sum(held.values()))
            found.others = max(found.others, sum(held.values()) - held[os.getpid()])

    watcher = threading.Thread(target=watch)
    watcher.start()
    cpu, wall = _cpu_seconds(), time.monotonic()
    try:
        yield found
    finally:
        found.cpu, found.wall = _cpu_seconds() - cpu, time.monotonic() - wall
        done.set()
        watcher.join()


def cpu_of(work, *arguments, **options):
    with measured() as cost:
        work(*arguments, **options)
    return cost.cpu
