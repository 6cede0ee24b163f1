"""Find out whether Spark's Python workers can fit a gene, before the scan is paid for."""

import hashlib
import logging
import re
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata, resources, util
from pathlib import Path
from typing import Any

from hail.utils import FatalError
from packaging.version import Version
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext, SparkFiles

from .. import __version__
from ..readers import GenotypeFile

PACKAGE = "hail_bayesrvat"
_NUMERICAL = ("numpy", "scipy", "torch")
_ON_WORKERS = (*_NUMERICAL, "fsspec", "pandas", "pyarrow", "threadpoolctl")
_MOST_PROBES = 256
_ON_DATAPROC = "On Dataproc, start the cluster with gcp/cluster.py, which prepares every node."

_logger = logging.getLogger(__name__)
_ready: "weakref.WeakSet[SparkContext]" = weakref.WeakSet()


@dataclass(frozen=True)
class _Worker:
    """What one Python worker has. `version` and `digest` are this package's, and None where it is absent."""

    python: str
    releases: dict[str, str]
    faults: dict[str, str]
    version: str | None
    digest: str | None


def prepare_executors(spark_context: SparkContext) -> None:
    """Make the executors ready to import this package, or raise a ValueError that says what to install.

    The first call in a SparkContext runs one small job. Later calls return at once.

    Executors that lack only this package get the driver's copy, also if they join later. Refused are a library that is
    missing, too old or fails to import; another minor version of Python (set PYSPARK_PYTHON before Hail starts); and
    another version or source of this package. Another release of NumPy, SciPy or PyTorch gets a warning.
    """
    if spark_context in _ready:
        return
    local = is_local(spark_context)
    if local and spark_context.pythonExec == "python3":
        # Spark's default is found on PATH, which misses an environment that was not activated.
        spark_context.pythonExec = sys.executable
    workers = _survey(spark_context, local)
    sources = _source_reader()()
    for worker in workers:
        _check_dependencies(worker)
        _check_package(worker, sources[1])
    if any(worker.version is None for worker in workers):
        _ship(spark_context, sources[0])
    _warn_of_other_releases(workers)
    _ready.add(spark_context)


def require_readers(spark_context: SparkContext, files: Iterable[GenotypeFile]) -> None:
    """After `prepare_executors`: the libraries that these files need are on the executors too."""
    if names := sorted({name for file in files for name in file.libraries}):
        for worker in _survey(spark_context, is_local(spark_context), names):
            _check_dependencies(worker)


@cache
def dependencies() -> dict[str, str]:
    """Each library's oldest usable release."""
    lines = resources.files(PACKAGE).joinpath("requirements.txt").read_text().splitlines()
    return dict(line.split(">=") for line in lines if line and not line.startswith("#"))


def is_local(spark_context: SparkContext) -> bool:
    """Whether the driver is its own executor."""
    return re.fullmatch(r"local(\[.*\])?", spark_context.master) is not None


# Spark pickles an inner function by value and an outer one by name. These two return inner functions, which refer to
# nothing else in this package, since a worker may lack it.


def _source_reader() -> Callable[[], tuple[dict[str, bytes], str]]:
    def walk(folder: Any, name: str) -> Iterator[tuple[str, bytes]]:
        for entry in folder.iterdir():
            if entry.is_dir() and entry.name.isidentifier():
                yield from walk(entry, f"{name}/{entry.name}")
            elif entry.name.endswith(".py") and not entry.name.startswith("."):
                yield f"{name}/{entry.name}", entry.read_bytes().replace(b"\r\n", b"\n")

    def read() -> tuple[dict[str, bytes], str]:
        """The package's modules by path, and their digest: two commits can share a version number."""
        files = dict(sorted(walk(resources.files(PACKAGE), PACKAGE)))
        return files, hashlib.sha256(repr(files).encode()).hexdigest()[:8]

    return read


def _probe(names: Sequence[str], load: bool) -> Callable[[Any], dict[str, Any]]:
    read_sources = _source_reader()

    def describe(_: Any) -> dict[str, Any]:
        releases, faults = {}, {}
        for name in names:
            try:
                releases[name] = str(
                    load and getattr(import_module(name), "__version__", None) or metadata.version(name)
                )
            except Exception as error:  # A library built for another NumPy fails in many ways.
                absent = isinstance(error, ModuleNotFoundError) and error.name == name
                faults[name] = "is missing" if absent else f"does not import ({type(error).__name__}: {error})"
        found = util.find_spec(PACKAGE)
        version = digest = None
        # A folder that merely has the package's name has no origin.
        if found is not None and found.origin is not None:
            version, digest = str(getattr(import_module(PACKAGE), "__version__", "unknown")), read_sources()[1]
        return {"python": sys.executable, "releases": releases, "faults": faults, "version": version, "digest": digest}

    return describe


def _survey(spark_context: SparkContext, local: bool, names: Sequence[str] = _ON_WORKERS) -> list[_Worker]:
    """One task for each core, so that the running executors are reached."""
    tasks = 1 if local else min(spark_context.defaultParallelism, _MOST_PROBES)
    # Importing finds a broken library but takes seconds, which the driver's own interpreter can be spared.
    probe = _probe(sorted(names), load=not (local and spark_context.pythonExec == sys.executable))
    try:
        return [_Worker(**found) for found in spark_context.parallelize(range(tasks), tasks).map(probe).collect()]
    except (FatalError, Py4JJavaError) as error:  # Once Hail has started, it turns the second into the first.
        raise ValueError(_why_python_failed(str(error), spark_context.pythonExec)) from None


def _why_python_failed(message: str, python: str) -> str:
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    if other := re.search(r"worker has different version: (\d+)\.(\d+)", message):
        cause = f"run Python {other[1]}.{other[2]} ({python}), and the driver runs {ours}"
    else:
        lines = [line for line in message.splitlines() if line.strip() and not re.match(r"\s+(at|\.\.\.) ", line)]
        detail = " ".join(line.strip() for line in lines).split("Driver stacktrace")[0]
        cause = f"could not run a task with {python} ({detail.split('most recent failure: ')[-1][-600:].strip()})"
    return (
        f"Spark's executors {cause}. Before Hail starts, set PYSPARK_PYTHON to the path of a Python {ours} "
        "that every worker machine has."
    )


def _ours(name: str) -> str:
    """The driver's release of a library, without a build's suffix such as +cpu."""
    return metadata.version(name).split("+")[0]


def _check_dependencies(worker: _Worker) -> None:
    faults = dict(worker.faults)
    for name, release in worker.releases.items():
        if Version(release) < Version(oldest := dependencies()[name]):
            faults[name] = f"is {release}, older than {oldest}"
    if faults:
        raise ValueError(
            f"Spark's executors cannot fit genes: in {worker.python}, "
            f"{'; '.join(f'{name} {fault}' for name, fault in faults.items())}. On every worker machine, run "
            f"`{worker.python} -m pip install {' '.join(f'{name}=={_ours(name)}' for name in faults)}`, "
            f"or set PYSPARK_PYTHON to a Python that has them before Hail starts. {_ON_DATAPROC}"
        )


def _check_package(worker: _Worker, digest: str) -> None:
    if worker.version is not None and worker.digest != digest:
        raise ValueError(
            f"Spark's executors have another version of {PACKAGE}: {worker.version} (source {worker.digest}) in "
            f"{worker.python}, where the driver has {__version__} (source {digest}). On every worker machine, install "
            f"the driver's version, or run `{worker.python} -m pip uninstall {PACKAGE}` so that the driver sends its "
            "own. Then start Hail again."
        )


def _ship(spark_context: SparkContext, files: dict[str, bytes]) -> None:
    # Executors that join later fetch the file too. Spark keeps this folder until it stops, and then removes it.
    archive = Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory()), f"{PACKAGE}-{__version__}.zip")
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    spark_context.addPyFile(str(archive))
    _logger.info("Spark's executors lack %s, so the driver's copy is sent to them.", PACKAGE)


def _warn_of_other_releases(workers: list[_Worker]) -> None:
    others = {
        f"{name} {worker.releases[name]} (the driver has {_ours(name)})"
        for worker in workers
        for name in _NUMERICAL
        if worker.releases[name].split("+")[0] != _ours(name)
    }
    if others:
        _logger.warning("Spark's executors have %s. Results may differ from a local run's.", ", ".join(sorted(others)))
