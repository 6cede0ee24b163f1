"""Output that appears whole or not at all."""

import json
import logging
import os
import posixpath
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from ..readers.storage import file_system, open_bytes
from .leftovers import claimed, clear_abandoned
from .text import is_folder, write_text

logger = logging.getLogger(__name__)

_HIDDEN, _PLAN = ".incomplete-", ".plan"

# The names that the folder had, and those that were written.
type Plan = tuple[list[str], list[str]]


def exists(path: str) -> bool:
    files = file_system(path)
    files.invalidate_cache()  # Hail writes into a bucket without fsspec's knowledge
    return files.exists(path)


def refuse_unusable_path(path: str) -> None:
    if not path:
        raise ValueError("--out is empty")
    if re.search(r"[][*?{}]", path if _is_remote(path) else os.path.abspath(path)):
        raise ValueError(f"[ ] {{ }} * and ? in a path are read as a pattern. Choose another --out than {path}")


def refuse_used_folder(folder: str, overwrite: bool) -> None:
    """What a killed run left there is cleared first."""
    refuse_unusable_path(folder)
    if exists(folder) and not is_folder(folder):
        raise ValueError(f"--out {folder} is a file, not a folder")
    clear_killed_runs(folder)
    if overwrite or not is_folder(folder) or not (names := _content(folder)):
        return
    if all(name.startswith(_HIDDEN) for name in names):
        raise ValueError(
            f"Another run is writing to {folder}, or was killed on another machine. "
            f"Choose another --out, or delete {folder}/{names[0]} once that run has ended"
        )
    raise ValueError(f"{folder} exists already. Choose another --out, or replace its results with --overwrite")


@contextmanager
def staged(folder: str, names: Sequence[str]) -> Iterator[str]:
    """Give a hidden folder to write `names` into, and on success move them to `folder`, the last name last.

    Whatever `folder` had under those names stays until then, and is put back if a move fails. It goes also where
    nothing was written in its place, or it would pass for part of the new output.
    """
    existed = is_folder(folder)
    staging = f"{folder}/{_HIDDEN}{uuid.uuid4().hex[:8]}"
    try:
        # Fails now, not after the scan, if the folder cannot be written.
        write_text(f"{staging}/earlier/.keep", "")
        with nullcontext() if _is_remote(folder) else claimed(_local(staging)):
            yield staging
            _swap(staging, names)
    finally:
        # With a plan that could be neither carried out nor undone, it may hold the earlier output.
        if exists(staging) and not exists(f"{staging}/{_PLAN}"):
            with suppress(FileNotFoundError):  # another run was quicker
                _remove(staging)
        if not existed and is_folder(folder) and not _content(folder):
            _remove(folder)


def _swap(staging: str, names: Sequence[str]) -> None:
    folder = posixpath.dirname(staging)
    earlier = [name for name in reversed(names) if exists(f"{folder}/{name}")]
    plan = earlier, [name for name in names if exists(f"{staging}/{name}")]
    begun = []
    try:
        # For the next run, in case this one is killed between two moves.
        write_text(f"{staging}/{_PLAN}.new", json.dumps(plan))
        _move(f"{staging}/{_PLAN}.new", f"{staging}/{_PLAN}")
        for move in _moves(staging, plan):
            begun.append(move)
            _move(*move)
    except BaseException:
        _undo(staging, begun)
        raise
    _remove(f"{staging}/{_PLAN}")


def _moves(staging: str, plan: Plan) -> list[tuple[str, str]]:
    folder, (earlier, written) = posixpath.dirname(staging), plan
    moves = [(f"{folder}/{name}", f"{staging}/earlier/{name}") for name in earlier]
    return moves + [(f"{staging}/{name}", f"{folder}/{name}") for name in written]


def _undo(staging: str, moves: Sequence[tuple[str, str]]) -> None:
    for source, target in reversed(moves):
        # In a bucket, a move may be half done, with files on both sides.
        if exists(target) and (_is_remote(source) or not exists(source)):
            _move(target, source)
    stranded = not _is_remote(staging) and _content(f"{staging}/earlier") != [".keep"]
    if stranded:
        logger.warning("%s/earlier has earlier output whose place is taken. Keep or delete it.", staging)
    elif exists(f"{staging}/{_PLAN}"):
        _remove(f"{staging}/{_PLAN}")


def clear_killed_runs(folder: str) -> None:
    if not _is_remote(folder):
        clear_abandoned(_local(folder), _HIDDEN, _settle)


def _settle(staging: str) -> bool:
    """Put the earlier output back, if a run was killed while it replaced it. True if nothing of value is left."""
    if not exists(path := f"{staging}/{_PLAN}"):
        return True
    with open_bytes(path) as stream:
        moves = _moves(staging, plan := json.load(stream))
    if plan[1] and not exists(moves[-1][0]):
        return True  # the new output is whole
    _undo(staging, moves)
    return not exists(path)


def _content(folder: str) -> list[str]:
    return [posixpath.basename(path.rstrip("/")) for path in file_system(folder).ls(folder, detail=False)]


def _remove(folder: str) -> None:
    file_system(folder).rm(folder, recursive=True)


def _is_remote(path: str) -> bool:
    return "://" in _local(path)


def _local(path: str) -> str:
    return path.removeprefix("file://")


def _move(source: str, target: str) -> None:
    if _is_remote(source):
        _copy_and_remove(source, target)
    else:
        os.replace(_local(source), _local(target))


def _copy_and_remove(source: str, target: str) -> None:
    """A move in an object store, which cannot rename."""
    files = file_system(source)
    files.copy(source, target, recursive=True)
    files.rm(source, recursive=True)
