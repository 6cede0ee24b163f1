"""Hail's start and stop."""

import os
import signal
import uuid
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import hail as hl
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from ..formats.leftovers import temporary_folder
from ..spark.jobs import interruptible

_SPARK_SETUP = {"PYSPARK_SUBMIT_ARGS", "PYSPARK_GATEWAY_PORT", "SPARK_CONF_DIR", "SPARK_HOME"}
_LOOPBACK = {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}


@contextmanager
def running_hail(options: Namespace, shared_paths: Sequence[str]) -> Iterator[None]:
    """Start Hail, unless the calling program has. Executors must be able to reach `shared_paths`."""
    with ExitStack() as stack:
        if SparkSession.getActiveSession() is None:
            _start(options, stack)
        if not hl.spark_context().master.startswith("local"):
            for path in shared_paths:
                if "://" not in path:
                    raise ValueError(
                        f"On a cluster, {path} needs a scheme: gs://, or file:// for a disk that all machines share"
                    )
        try:
            with interruptible():
                yield
        except Py4JJavaError as error:
            # Its text can be read only while Java runs.
            raise RuntimeError(str(error)) from None


def _start(options: Namespace, stack: ExitStack) -> None:
    scratch = stack.enter_context(temporary_folder())
    temporary = f"{options.tmp_dir.rstrip('/')}/hail-bayesrvat-{uuid.uuid4().hex}" if options.tmp_dir else scratch
    local = bool(options.cores) or not _SPARK_SETUP & os.environ.keys()
    settings = dict(_LOOPBACK if local else {})
    if options.command == "demo":
        # On so little data, Java's optimising compiler takes as long as the work.
        settings["spark.driver.extraJavaOptions"] = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
    # Java's default of 1 GB does not hold a biobank's phenotypes.
    half_of_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 21
    if options.memory or not {"PYSPARK_SUBMIT_ARGS", "SPARK_CONF_DIR"} & os.environ.keys():
        settings["spark.driver.memory"] = options.memory or f"{half_of_memory}m"
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    hl.init(
        backend="spark",
        master=f"local[{options.cores or '*'}]" if local else None,
        quiet=True,
        show_progress=False,
        log=options.log or f"{scratch}/hail.log",
        tmp_dir=temporary,
        local_tmpdir=scratch if local else None,
        global_seed=0,
        spark_conf=settings,
    )
    stack.callback(_stop, temporary)
    signal.signal(signal.SIGINT, on_ctrl_c)  # PySpark has put its own in place


def _stop(temporary: str) -> None:
    try:
        hl.spark_context().cancelAllJobs()
        if hl.current_backend().fs.exists(temporary):
            hl.current_backend().fs.rmtree(temporary)
    finally:
        hl.stop()
