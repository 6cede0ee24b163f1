"""Bytes of a file, local or in a bucket."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fsspec

# PROJECT/BUCKET/BUCKET bills a project for these buckets, and PROJECT alone for all. gcp/cluster.py sets it.
_REQUESTER_PAYS = "BAYESRVAT_REQUESTER_PAYS"


def file_system(path: str) -> Any:
    project, *buckets = os.environ.get(_REQUESTER_PAYS, "").split("/")
    billed = project and f"{path}/".startswith(tuple(f"gs://{name}/" for name in buckets) or "gs://")
    return fsspec.url_to_fs(path, **({"requester_pays": project} if billed else {}))[0]


def exists(path: str) -> bool:
    return file_system(path).isfile(path)


def size_of(path: str) -> int:
    return file_system(path).size(path)


def open_bytes(path: str) -> Any:
    return file_system(path).open(path, "rb")


def read_range(path: str, start: int, count: int) -> bytes:
    return file_system(path).cat_file(path, start=start, end=start + count)


def companion(path: str, *endings: str) -> str:
    """The first file that exists with one of these endings in place of `path`'s own."""
    candidates = [path.rpartition(".")[0] + ending for ending in endings]
    if found := next(filter(exists, candidates), None):
        return found
    raise ValueError(f"{candidates[0]} does not exist, and {path} cannot be read without it")


def local_copy(path: str, *beside: str) -> str:
    """A path that a C library can open, with the files `beside` next to it. A machine's processes share one copy."""
    if "://" not in path:
        return path
    source = file_system(path)
    version = repr([os.getuid(), *((each, source.ukey(each)) for each in (path, *beside))])
    folder = os.path.join(tempfile.gettempdir(), f"hail_bayesrvat-{hashlib.sha256(version.encode()).hexdigest()[:24]}")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    cache = fsspec.filesystem("simplecache", fs=source, cache_storage=folder, same_names=True)
    with open(os.path.join(folder, ".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # or every core would download the file at once
        for each in (*beside, path):
            copy = os.path.join(folder, os.path.basename(each))
            if os.path.exists(copy) and os.path.getsize(copy) != source.size(each):
                os.remove(copy)  # left by a process that was killed
            cache.open(each, "rb").close()
    return copy


@contextmanager
def naming(path: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns these errors of a library into one that names the file."""
    try:
        yield
    except errors as error:
        raise ValueError(f"{path} is truncated or damaged: {str(error).strip()}") from None
