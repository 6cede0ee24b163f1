"""Working folders that a killed run left, told from those of runs that are alive."""

import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_OWNER, _TEMPORARY = ".owner", "hail-bayesrvat-"


@contextmanager
def claimed(folder: str) -> Iterator[None]:
    """Mark a local folder as in use. The system drops the lock however the process ends."""
    with open(f"{folder}/{_OWNER}", "wb", buffering=0) as file:
        # Where the file system has no locks, the folder has no owner's name and is never taken for abandoned.
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(socket.gethostname().encode())
        yield


def clear_abandoned(parent: str, prefix: str, release: Callable[[str], bool] = lambda _: True) -> None:
    """Remove this user's folders whose run has ended, where `release` agrees.

    Those of other machines stay: on some shared file systems, a lock shows only where it was taken.
    """
    for folder in Path(parent).glob(f"{prefix}*"):
        with suppress(OSError):
            if folder.lstat().st_uid != os.getuid():
                continue
            with open(folder / _OWNER, "r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                free = file.read() == socket.gethostname().encode() and release(str(folder))
            # NFS cannot remove a folder that holds an open file.
            if free:
                shutil.rmtree(folder)


@contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[str]:
    """Only the user can read it. If this run is killed, the next one removes it."""
    parent = os.fspath(parent or tempfile.gettempdir())
    os.makedirs(parent, exist_ok=True)
    clear_abandoned(parent, _TEMPORARY)
    with tempfile.TemporaryDirectory(prefix=_TEMPORARY, dir=parent, ignore_cleanup_errors=True) as path, claimed(path):
        yield path
