"""A cohort's folder of summaries.

genotypes.parquet
    A row for each genotype of each variant of each gene: the site, `allele_count`, `n_called`, `dosage` and `n_people`.
    `rows_ahead` and `n_shared` say how many of them also have each later row, which is the covariance for all traits.
    `n`, `score`, `expected` and `variance` have a value for each trait.
annotations.parquet
    Each variant's gene, mask, class, scores and weight.
common.parquet
    The allele counts of the variants above `max_af`.
cohort.json
    `format_version`, the build, the genes, each trait's totals, and the settings.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.genome import Genome
from ..data.types import Array
from ..failures import require
from ..formats.staging import exists, refuse_used_folder, staged
from ..formats.text import new_file, require_file, write_text
from ..readers.storage import naming, open_bytes

FORMAT_VERSION = 1
GENOTYPES, ANNOTATIONS, COMMON = "genotypes.parquet", "annotations.parquet", "common.parquet"
_ABOUT = "cohort.json"
# The last comes last: a folder that has it is complete.
_NAMES = (GENOTYPES, ANNOTATIONS, COMMON, _ABOUT)
_VALUES_AT_ONCE = 1_000_000
SITE = {"contig": pa.string(), "position": pa.int32(), "ref": pa.string(), "alt": pa.string()}
COUNTS = {"allele_count": pa.float64(), "n_called": pa.int32()}
SUMS = ("n", "score", "expected", "variance")
# A row is the people with one genotype of one variant of one gene.
GENOTYPE_SCHEMA = pa.schema(
    {
        "gene_id": pa.string(),
        **SITE,
        **COUNTS,
        "dosage": pa.float32(),
        "n_people": pa.int32(),
        **dict.fromkeys(("rows_ahead", "n_shared"), pa.list_(pa.int32())),
        **dict.fromkeys(SUMS, pa.list_(pa.float32())),
    }
)


@dataclass(frozen=True)
class SharedTrait:
    name: str
    kind: str
    status: str
    n_samples: int
    n_cases: int | None
    # The rest is of its null model, if it has one.
    unit: str | None = None
    scale: float = 1.0
    variance: float = 0.0  # over all people
    eta: Sequence[float] = ()  # evenly spaced quantiles


@dataclass(frozen=True)
class Cohort:
    name: str
    genome: Genome
    n_samples: int
    max_af: float
    whole_alleles: bool
    key: Sequence[str]  # the annotations' fields that name a test, of which the first is `gene_id`
    genes: Sequence[str]
    traits: Sequence[SharedTrait]
    run: Mapping[str, Any]  # the globals that its own test would have had
    folder: str = ""

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        path = f"{(folder := os.fspath(folder).rstrip('/'))}/{_ABOUT}"
        require(exists(path), f"{folder} is not a folder of summaries: it has no {_ABOUT}")
        with naming(path, ValueError, KeyError, TypeError), open_bytes(path) as stream:
            about = json.load(stream)
            if (version := about.pop("format_version")) == FORMAT_VERSION:
                parts = {"genome": Genome(**about["genome"]), "traits": [SharedTrait(**t) for t in about["traits"]]}
                return cls(**about | parts | {"folder": folder})
        raise ValueError(f"{folder} has summaries of format {version}. Upgrade hail_bayesrvat to read them")

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        with _opened(f"{self.folder}/{name}") as file:
            return file.read(columns)

    def for_workers(self) -> Self:
        """Without what is long, and of use only in the join."""
        return replace(self, genome=Genome(self.genome.name, {}), genes=(), run={})

    def genotype_rows(self, rows: Array, columns: Sequence[str]) -> pa.Table:
        """Only the row groups that hold them are read."""
        with _opened(f"{self.folder}/{GENOTYPES}") as file:
            sizes = np.array([file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)])
            group = np.searchsorted(sizes.cumsum(), rows, side="right")
            needed = np.bincount(group, minlength=len(sizes)) > 0
            found = file.read_row_groups(np.flatnonzero(needed).tolist(), columns, use_threads=False)
        return found.take(rows - (sizes * ~needed).cumsum()[group])

    def scores(self, rows: Array, names: Sequence[str]) -> Array:
        """(rows, names) for ascending rows, with 0 for a trait that it lacks. The file is read a piece at a time."""
        column = {trait.name: index for index, trait in enumerate(self.traits)}
        found, start = np.zeros((len(rows), len(names)), np.float32), 0
        known, columns = [name in column for name in names], [column[name] for name in names if name in column]
        with _opened(f"{self.folder}/{GENOTYPES}") as file:
            for batch in file.iter_batches(_VALUES_AT_ONCE // len(column), columns=["score"], use_threads=False):
                own = slice(*np.searchsorted(rows, [start, start + len(batch)]))
                values = batch["score"].flatten().to_numpy().reshape(len(batch), -1)
                found[own, known] = values[np.ix_(rows[own] - start, columns)]
                start += len(batch)
        return found


@contextmanager
def _opened(path: str) -> Iterator[pq.ParquetFile]:
    require_file(path)
    with naming(path, pa.ArrowInvalid, OSError), open_bytes(path) as stream:
        yield pq.ParquetFile(stream, page_checksum_verification=True)


@contextmanager
def new_folder(folder: str, *, overwrite: bool) -> Iterator[str]:
    """Where to write summaries, which then appear in `folder` whole. It may replace only other summaries."""
    refuse_used_folder(folder, overwrite)
    if taken := [name for name in _NAMES if exists(f"{folder}/{name}")]:
        problem = f"{folder}/{taken[0]} is not from finished summaries, so it is not replaced"
        require(taken == list(_NAMES), problem)
        Cohort.read(folder)
    with staged(folder, _NAMES) as staging:
        yield staging


def write_summaries(folder: str, cohort: Cohort, tables: Iterable[Mapping[str, pa.Table]]) -> None:
    """`tables` are pieces of the files, by name."""
    with ExitStack() as stack:
        writers: dict[str, pq.ParquetWriter] = {}
        for name, table in (pair for pieces in tables for pair in pieces.items()):
            if name not in writers:
                stream = stack.enter_context(new_file(f"{folder}/{name}"))
                schema = table.schema.with_metadata({"format_version": str(FORMAT_VERSION)})
                options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
                writers[name] = stack.enter_context(pq.ParquetWriter(stream, schema, compression="zstd", **options))
            writers[name].write_table(table)
    about = {name: value for name, value in asdict(cohort).items() if name != "folder"}
    write_text(f"{folder}/{_ABOUT}", json.dumps({"format_version": FORMAT_VERSION, **about}) + "\n")
