"""Writing the blocked gzip that Hail and tabix expect of a .bgz file (SAM specification, section 4.1)."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
_BLOCK_BYTES = 0xFF00


class _Blocks(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        data = memoryview(data)[:_BLOCK_BYTES]
        body = zlib.compress(data, wbits=-15) + struct.pack("<II", zlib.crc32(data), len(data))
        self._stream.write(_HEADER + struct.pack("<H", len(_HEADER) + len(body) + 1) + body)
        return len(data)


@contextmanager
def bgzipped(stream: Any) -> Iterator[Any]:
    with io.BufferedWriter(_Blocks(stream), _BLOCK_BYTES) as writer:
        yield writer
    _Blocks(stream).write(b"")  # an empty block marks the end
