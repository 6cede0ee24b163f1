"""The variants that are tested, kept between the pass that reads genotypes and the pass that tests genes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.types import Array
from ..formats.annotations import with_columns
from .lists import ascending, from_gaps, to_gaps

_COMPRESSED = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)


@dataclass(frozen=True)
class Contents:
    genes: Array  # the numbers of those with a tested variant, ascending
    sizes: Array  # (genes, 3) variants, carried genotypes and missing calls
    by_reason: Array  # rows
    left_out: Array  # (rows that are not tested, 2) the reason, and the variant's code
    common: pa.Table  # the sites and counts of the variants that are too common
    n_uncorrected: int  # tested variants with missing calls, whose people are not known
    schema: pa.Schema


@dataclass(frozen=True)
class Part:
    """Some of the tested variants, sorted by gene, as compressed Arrow or the file that holds it."""

    contents: Contents
    data: bytes | Path

    @classmethod
    def of(cls, contents: Contents, variants: pa.Table) -> Self:
        variants = with_columns(variants, uncalled=to_gaps(variants["uncalled"]))
        return cls(contents, _to_bytes(variants))

    def saved(self, path: Path) -> Self:
        assert isinstance(self.data, bytes)
        path.write_bytes(self.data)
        return replace(self, data=path)

    def columns(self, names: Sequence[str]) -> pa.Table:
        return _read(self.data, [self.contents.schema.get_field_index(name) for name in names])

    def batches_touched(self, bounds: Array) -> list[int]:
        """Batch i has the genes from `bounds[i]` to before `bounds[i + 1]`."""
        return np.unique(np.searchsorted(bounds, self.contents.genes, side="right") - 1).tolist()

    def pieces(self, bounds: Array) -> Iterator[tuple[int, bytes]]:
        """Each batch's share of this part."""
        touched = self.batches_touched(bounds)
        if len(touched) == 1 and isinstance(self.data, bytes):
            yield touched[0], self.data
        elif touched:
            variants = _read(self.data)
            for batch in touched:
                yield batch, _to_bytes(_of_genes(variants, range(bounds[batch], bounds[batch + 1])))


def gather(pieces: Sequence[bytes | Path], genes: range, schema: pa.Schema) -> pa.Table:
    """These genes' variants, in an order that does not depend on how they were read."""
    own = [_of_genes(_read(piece), genes) for piece in pieces] or [schema.empty_table()]
    variants = pa.concat_tables(own)
    order = pc.sort_indices(variants, [(name, "ascending") for name in ("gene", "position", "ref", "alt")]).to_numpy()
    # Arrow's `take` copies a list value by value, which is slow where many calls are missing.
    variants = variants.combine_chunks() if (order[1:] > order[:-1]).all() else variants.take(order)
    samples, dosages = ascending(variants["samples"], variants["dosages"])
    return with_columns(variants, samples=samples, dosages=dosages, uncalled=from_gaps(variants["uncalled"]))


def _of_genes(variants: pa.Table, genes: range) -> pa.Table:
    start, stop = np.searchsorted(variants["gene"].to_numpy(), [genes.start, genes.stop])
    if stop - start == len(variants):
        return variants
    # A copy lets go of the rest of the part.
    return pa.table(
        [pa.concat_arrays(column.chunks) for column in variants[start:stop].columns], schema=variants.schema
    )


def _to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema, options=_COMPRESSED) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _read(data: bytes | Path, fields: list[int] | None = None) -> pa.Table:
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    with pa.OSFile(str(data)) if isinstance(data, Path) else pa.BufferReader(data) as stream:
        return pa.ipc.open_file(stream, options=options).read_all()
