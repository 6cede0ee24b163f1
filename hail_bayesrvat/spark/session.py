"""Spark and the file system, for the length of one call."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import hail as hl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from hail.ir.table_ir import JavaTable
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, DataType, StructType

from ..failures import RunError, marked, plain_cause, refusal_in
from ..formats.leftovers import temporary_folder
from .jobs import interruptible


def spark() -> SparkSession:
    return SparkSession(hl.spark_context())


def refuse_unless(condition: Any, value: Any, message: Any) -> Any:
    """`value`, where the data meet the condition. Elsewhere the query stops, and `Workspace` raises ValueError."""
    return hl.case().when(condition, value).or_error(marked(message))


def collect(frame: DataFrame) -> pd.DataFrame:
    """Through Arrow. A frame from Hail needs a shuffle first: see `Workspace.store`."""
    return frame.toArrow().to_pandas()


def _with_immutable_arrays(frame: DataFrame) -> DataFrame:
    """Spark decodes an array into a mutable sequence, which `Table.from_spark` cannot read. Ask it for a Vector."""
    java = hl.spark_context()._jvm
    vector = java.scala.reflect.ClassTag.apply(java.java.lang.Class.forName("scala.collection.immutable.Vector"))

    def changed(encoder: Any, kind: DataType) -> Any:
        if isinstance(kind, ArrayType):
            return encoder.copy(vector, changed(encoder.element(), kind.elementType), kind.containsNull, False)
        if not isinstance(kind, StructType):
            return encoder
        fields = encoder.fields()
        for index, own in enumerate(kind):
            if "array<" in own.dataType.simpleString():
                field = fields.apply(index)
                rest = own.nullable, field.metadata(), field.readMethod(), field.writeMethod()
                fields = fields.updated(index, field.copy(own.name, changed(field.enc(), own.dataType), *rest))
        return encoder.copy(fields)

    row = java.org.apache.spark.sql.catalyst.encoders.RowEncoder.encoderFor(frame._jdf.schema())
    return DataFrame(getattr(frame._jdf, "as")(changed(row, frame.schema)), frame.sparkSession)


class _ReleasedTable(JavaTable):
    """Hail frees a table from Spark in `__del__`, with a call to Java.

    The garbage collector may run that in the middle of another call, and the two then get each other's answers.
    """

    @classmethod
    def release(cls, source: JavaTable) -> None:
        with suppress(Exception):
            source.__del__()
        source.__class__ = cls

    def __del__(self) -> None:
        pass


class Workspace(ExitStack):
    """Owns a call's temporary files and caches, and releases them however the call ends."""

    def __enter__(self) -> Self:
        self._jobs = ExitStack()
        self._jobs.enter_context(interruptible())
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        try:
            # The jobs stop first, or they would write into the folders that are removed.
            self._jobs.__exit__(kind, error, traceback)
        finally:
            super().__exit__(kind, error, traceback)
        if isinstance(error, Exception) and not isinstance(error, ValueError | RunError):
            if refusal := refusal_in(error):
                raise ValueError(refusal) from None
            if cause := plain_cause(error, f"Hail's tmp_dir ({hl.tmp_dir()}), its local_tmpdir or the variable TMPDIR"):
                raise RunError(cause) from None

    @cached_property
    def local_folder(self) -> Path:
        return Path(self.enter_context(temporary_folder()))

    def write(self, table: hl.Table | DataFrame, most_rows: int = 1_000_000) -> str:
        """Compute the table into Parquet files that every executor can read, and return their folder."""
        path = self._temporary_path()
        # Measurements seldom repeat, so looking for repeats only costs.
        options = {"parquet.enable.dictionary": "false", "maxRecordsPerFile": most_rows}
        (table if isinstance(table, DataFrame) else table.to_spark(flatten=False)).write.options(**options).parquet(
            path
        )
        return path

    def store(self, table: hl.Table) -> DataFrame:
        """The table, computed once.

        Python must never read a Hail table's frame directly: Hail's task completion listener then registers
        itself for ever, and the job hangs. Files in between also let lost executors resume without another scan.
        """
        return spark().read.parquet(self.write(table))

    def download(self, table: hl.Table | DataFrame) -> list[Path]:
        """The table as Parquet files on the driver, in order."""
        files, copies = hl.current_backend().fs, []
        for path in sorted(entry.path for entry in files.ls(self.write(table)) if entry.path.endswith(".parquet")):
            copies.append(self.local_folder / f"{uuid.uuid4().hex}.parquet")
            files.copy(path, copies[-1].as_uri())
        return copies

    def upload(self, batches: Iterator[pa.RecordBatch]) -> hl.Table:
        """An unkeyed table, which can be read until the call ends. A literal would be compiled into the query."""
        first = next(batches)
        return self.from_spark(self.share(chain([first], batches), first.schema))

    def share(self, batches: Iterable[pa.RecordBatch | pa.Table], schema: pa.Schema) -> DataFrame:
        """The driver's rows, in a file that every executor can read until the call ends."""
        local, shared = self.local_folder / f"{uuid.uuid4().hex}.parquet", self._temporary_path()
        with pq.ParquetWriter(local, schema) as writer:
            for batch in batches:
                writer.write(batch)
        hl.current_backend().fs.copy(local.as_uri(), shared)
        local.unlink()
        return spark().read.schema(from_arrow_schema(schema)).parquet(shared)

    def from_spark(self, frame: DataFrame) -> hl.Table:
        """A table that can be read until the call ends."""
        table = hl.Table.from_spark(_with_immutable_arrays(frame))
        self.callback(_ReleasedTable.release, table._tir)
        return table

    def _temporary_path(self) -> str:
        path = hl.utils.new_temp_file("bayesrvat", "parquet")
        self.callback(remove, path)
        return path

    def cache(self, frame: DataFrame) -> DataFrame:
        self.callback(frame.unpersist)
        return frame.persist(StorageLevel.DISK_ONLY)

    def checkpoint(self, table: hl.Table) -> hl.Table:
        """The finished result, which outlives the call. A half-written one does not."""
        path = hl.utils.new_temp_file("bayesrvat", "ht")
        try:
            return table.checkpoint(path)
        except BaseException:
            remove(path)
            raise


def remove(path: str) -> None:
    # A failure here must not hide the error that is being cleaned up after.
    with suppress(Exception):
        hl.current_backend().fs.rmtree(path)
