"""A result table as Arrow, from `results.parquet` or from a Hail Table.

Of Hail's types, a locus and an interval are structs, and a dict is a list of `key` and `value`.
"""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..readers.storage import naming, open_bytes
from .text import new_file, require_file

FORMAT_VERSION = 2
_STAMP = "hail_bayesrvat"
_GROUP_BYTES = 1 << 24
_GROUP_ROWS = 50_000

# For some text fields, the values that a row may have. Of a tuple of fields, one must have such a value.
type Where = Mapping[str | tuple[str, ...], Collection[str]]


class Results(ABC):
    key: list[str]
    fields: dict[str, list[str]]  # each with its own fields, if it is a struct

    @property
    @abstractmethod
    def globals(self) -> dict[str, Any]:
        """As plain data."""

    @abstractmethod
    def batches(self, names: Sequence[str], where: Where | None = None) -> Iterator[pa.Table]:
        """These columns, some rows at a time, and at least one table. "bf.p_value" is a field of the struct `bf`."""

    def read(self, names: Sequence[str], where: Where | None = None) -> pa.Table:
        return pa.concat_tables(self.batches(names, where))

    @property
    def format_version(self) -> int:
        """A Hail Table may have lost its globals."""
        return self.globals.get("format_version") or (2 if "effect_unit" in self.fields else 1)

    @property
    def methods(self) -> list[str]:
        return [name for name, own in self.fields.items() if "neg_log10_p" in own]

    @cached_property
    def binary_traits(self) -> set[str]:
        """Those with cases, for rows whose counts of cases are hidden."""
        return {trait["name"] for trait in self.globals.get("phenotypes") or () if trait["kind"] != "quantitative"}

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.globals.get("settings") or "{}")

    @property
    def recessive(self) -> bool:
        return self.settings.get("inheritance") == "recessive"

    @property
    def gene_fields(self) -> list[str]:
        """The key's fields that name the gene. In `burden_scores`, those after the phenotype name the person."""
        if "phenotype" not in self.key[1:]:
            raise ValueError(
                f"The table's key must be the gene and then phenotype, not {', '.join(self.key) or 'empty'}"
            )
        return self.key[: self.key.index("phenotype")]

    def present(self, *names: str) -> list[str]:
        """Those of these columns that the table has."""
        paths = {name: self.path_of(name) for name in names}
        return [name for name, (top, *inner) in paths.items() if top in self.fields and {*inner} <= {*self.fields[top]}]

    def require(self, *names: str, source: str = "gene_test") -> None:
        if absent := [name for name in names if not self.present(name)]:
            raise ValueError(f"The table has no field {', '.join(map(repr, absent))}: give the result of {source}")

    def path_of(self, name: str) -> list[str]:
        return [name] if name in self.fields else name.split(".")


class ResultFile(Results):
    def __init__(self, path: str) -> None:
        self.path = path
        require_file(path)
        with open_bytes(path) as stream, naming(path, pa.ArrowInvalid):
            file = pq.ParquetFile(stream)
        if _STAMP.encode() not in (file.metadata.metadata or {}):
            raise ValueError(f"{path} is not the results.parquet of a run")
        self.stamp = json.loads(file.metadata.metadata[_STAMP.encode()])
        if (version := self.stamp["format_version"]) > FORMAT_VERSION:
            raise ValueError(f"{path} is in format {version}. Upgrade hail_bayesrvat to read it")
        self.key, self.schema = self.stamp["key"], file.schema_arrow
        self.fields = {field.name: field.type.names if pa.types.is_struct(field.type) else [] for field in self.schema}

    @cached_property
    def globals(self) -> dict[str, Any]:
        return self.stamp["globals"]

    def batches(self, names: Sequence[str], where: Where | None = None) -> Iterator[pa.Table]:
        yield self._columns(self.schema.empty_table(), names)
        with open_bytes(self.path) as stream, naming(self.path, pa.ArrowInvalid):
            file = pq.ParquetFile(stream)
            for group in range(file.num_row_groups):
                read = partial(file.read_row_group, group, use_threads=False)
                wanted = _matching(read, where) if where else None
                if wanted is None:
                    yield self._columns(read(list(names)), names)
                elif pc.any(wanted).as_py():
                    yield self._columns(read(list(names)), names).filter(wanted)

    def _columns(self, rows: pa.Table, names: Sequence[str]) -> pa.Table:
        paths = {name: self.path_of(name) for name in names}
        return pa.table({name: reduce(pc.struct_field, inner, rows[top]) for name, (top, *inner) in paths.items()})


def alternatives(fields: str | tuple[str, ...]) -> tuple[str, ...]:
    """Of a key of `Where`."""
    return (fields,) if isinstance(fields, str) else fields


def _matching(read: Callable[[list[str]], pa.Table], where: Where) -> pa.ChunkedArray:
    conditions = []
    for fields, values in where.items():
        allowed, columns = pa.array(list(values), pa.string()), read(list(alternatives(fields))).columns
        conditions.append(reduce(pc.or_, (pc.is_in(column, allowed) for column in columns)))
        if not pc.any(conditions[-1]).as_py():
            break
    return reduce(pc.and_, conditions)


def as_results(results: Any) -> Results:
    """From the path of a `results.parquet`, or from a Hail Table."""
    if isinstance(results, Results):
        return results
    if isinstance(results, str | os.PathLike):
        return ResultFile(os.fspath(results))
    from ..spark.results import HailResults

    return HailResults(results)


class ResultWriter:
    """Takes rows as they come, so that few are ever in memory."""

    def __init__(self, stream: Any, schema: pa.Schema, rows_in_a_group: int = _GROUP_ROWS) -> None:
        self._waiting: list[pa.Table] = []
        self._rows_in_a_group = rows_in_a_group
        # Measurements seldom repeat, so looking for repeats only costs.
        self._writer = pq.ParquetWriter(
            stream, schema, compression="zstd", use_dictionary=False, write_statistics=False
        )

    def add(self, rows: pa.RecordBatch | pa.Table) -> None:
        self._waiting.append(pa.table(rows))
        if sum(table.nbytes for table in self._waiting) >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if any(map(len, self._waiting)):
            self._writer.write_table(pa.concat_tables(self._waiting), self._rows_in_a_group)
        self._waiting = []

    def finish(self, key: Sequence[str], reference_genome: str, recorded: Mapping[str, Any]) -> None:
        """A file without this stamp does not open."""
        self._flush()
        stamp = {"format_version": FORMAT_VERSION, "key": list(key), "reference_genome": reference_genome}
        self._writer.add_key_value_metadata({_STAMP: json.dumps(stamp | {"globals": recorded})})

    def close(self) -> None:
        self._writer.close()


@contextmanager
def result_writer(path: str, schema: pa.Schema, rows_in_a_group: int = _GROUP_ROWS) -> Iterator[ResultWriter]:
    with new_file(path) as stream, closing(ResultWriter(stream, schema, rows_in_a_group)) as writer:
        yield writer


def is_dict(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) and pa.types.is_struct(kind.value_type) and kind.value_type.names == ["key", "value"]


def is_locus(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and kind.names == ["contig", "position"]


def is_interval(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and kind.names == ["start", "end", "includesStart", "includesEnd"]


def as_dict(entries: list[dict[str, Any]] | None) -> dict[Any, Any]:
    """From a collected row's list of `key` and `value`."""
    return {entry["key"]: entry["value"] for entry in entries or ()}
