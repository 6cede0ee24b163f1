"""Text files, local or in a bucket."""

import io
import posixpath
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..data.types import Array
from ..readers.storage import exists, file_system
from ..readers.text import decompressed
from .bgzip import bgzipped

# In characters. Often only the start of a file is wanted.
_FIRST_BATCH, _LARGEST_BATCH = 1 << 15, 1 << 22

type Line = tuple[int, str]


def is_folder(path: str) -> bool:
    return file_system(path).isdir(path)


def require_file(path: str) -> None:
    if not exists(path):
        raise ValueError(f"{path} is a folder, not a file" if is_folder(path) else f"{path} does not exist")


def line_batches(path: str) -> Iterator[tuple[Array, pa.Array]]:
    """The numbers and texts of the lines that hold more than separators. The file is UTF-8, and may be compressed."""
    require_file(path)
    with decompressed(path) as stream:
        text, first, size = io.TextIOWrapper(stream, encoding="utf-8-sig"), 1, _FIRST_BATCH
        try:
            while chunk := text.read(size) + text.readline():
                lines = pc.split_pattern(pa.array([chunk.removesuffix("\n")], pa.string()), "\n").flatten()
                filled = pc.not_equal(pc.ascii_ltrim(lines, ' \t,;"'), "")
                if filled.true_count:
                    yield first + pc.indices_nonzero(filled).to_numpy().astype(int), lines.filter(filled)
                first, size = first + len(lines), min(8 * size, _LARGEST_BATCH)
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8 (from a spreadsheet, 'CSV UTF-8')") from None


def read_lines(path: str) -> Iterator[Line]:
    """The same lines, one at a time."""
    for numbers, lines in line_batches(path):
        yield from zip(numbers.tolist(), lines.to_pylist(), strict=True)


def first_lines(path: str, count: int = 50) -> list[Line]:
    """The start of a file, which must not be empty."""
    with closing(read_lines(path)) as lines:  # type: ignore[type-var]
        start = list(islice(lines, count))
    if not start:
        raise ValueError(f"{path} is empty")
    return start


def refuse_existing(path: str, overwrite: bool) -> None:
    if not overwrite and file_system(path).exists(path):
        raise ValueError(f"{path} exists already. To replace it, pass overwrite=True")


@contextmanager
def new_file(path: str) -> Iterator[Any]:
    """A stream to a file that is written whole, or not left behind. A name that ends in .gz or .bgz is compressed."""
    files = file_system(path)
    if "://" not in path.removeprefix("file://"):
        files.makedirs(posixpath.dirname(path) or ".", exist_ok=True)
    try:
        with (
            files.open(path, "wb", compression="gzip" if path.endswith(".gz") else None) as raw,
            bgzipped(raw) if path.endswith(".bgz") else nullcontext(raw) as stream,
        ):
            yield stream
    except BaseException:
        if files.isfile(path):
            files.rm_file(path)
        raise


def write_text(path: str, text: str) -> None:
    with new_file(path) as stream:
        stream.write(text.encode())
