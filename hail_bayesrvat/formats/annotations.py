"""What every annotation file comes to: a row for each variant and gene."""

import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .matching import log_left_out
from .values import MISSING, each_written_out, look_alike_labels

SCORE_PREFIX = "scores."
_SEVERAL_ALTS = r"^(?P<site>.*\d[:_-]?[ACGTN]+[:_/>-])(?P<alts>[ACGTN]+(?:,[ACGTN*]+)+)$"
_SYMBOL_AND_ID = r"^(?P<symbol>.+)\((?P<id>ENSG[\w.]+)\)$"


@dataclass(frozen=True)
class Annotations:
    """An annotation file, read and checked.

    `rows` has `variant` and `gene_id`, and where the file gives them `gene_symbol`, `consequence`, `annotation`
    (a mask), `weight`, `af` and a column "scores.NAME" for each score. `score_names` names the scores.
    `left_out` counts rows by reason.
    """

    path: str
    rows: pa.Table
    left_out: dict[str, int] = field(default_factory=dict)
    build: str | None = None  # where the file says

    @property
    def score_names(self) -> list[str]:
        return [name.removeprefix(SCORE_PREFIX) for name in self.rows.column_names if name.startswith(SCORE_PREFIX)]

    @property
    def has_masks(self) -> bool:
        return "annotation" in self.rows.column_names

    def to_table(self, reference_genome: Any) -> Any:
        """An unkeyed Hail Table that adds `locus` and `alleles`, which are missing where the id is not a position."""
        from ..spark.annotations import annotation_table

        return annotation_table(self, reference_genome)


def checked_annotations(
    path: str, rows: pa.Table, left_out: dict[str, int] | None = None, build: str | None = None
) -> Annotations:
    """Merge repeated rows, refuse contradictory ones, and split set names such as OR4F5(ENSG00000186092)."""
    counts, genes = dict(left_out or {}), pc.unique(rows["gene_id"]).to_pylist()
    if unnamed := [gene for gene in genes if (gene or "").lower() in (*MISSING, "-")]:
        named = rows.filter(pc.invert(pc.is_in(rows["gene_id"], pa.array(unnamed, pa.string()))))
        rows, counts["no gene"] = named, counts.get("no gene", 0) + len(rows) - len(named)
    if len(rows) == 0:
        raise ValueError(f"No row of {path} is left: {counts}")
    rows = _by_allele(path, with_columns(rows, variant=each_written_out(rows["variant"])))
    _check_gene_names(path, pc.unique(rows["gene_id"]).to_pylist())
    key = [name for name in ("variant", "gene_id", "annotation") if name in rows.column_names]
    if len(_repeated(rows, key)):
        distinct = rows.group_by(rows.column_names, use_threads=False).aggregate([])
        counts["repeats an earlier row"] = len(rows) - len(distinct)
        rows = distinct
        if len(clashes := _repeated(rows, key)):
            example = clashes.slice(0, 1).to_pylist()[0]
            raise ValueError(
                f"{path} gives {example['variant']!r} in {example['gene_id']!r} twice, with different values "
                f"({len(clashes):,} such variants). Keep one row, or one transcript, for each variant and gene"
            )
    if "weight" in rows.column_names and (rows["weight"].null_count or pc.min(rows["weight"]).as_py() < 0):
        raise ValueError(f"{path} has missing or negative weights")
    if "gene_symbol" not in rows.column_names:
        parts = pc.extract_regex(rows["gene_id"], _SYMBOL_AND_ID)
        if parts.null_count < len(parts):
            gene_id = pc.coalesce(pc.struct_field(parts, "id"), rows["gene_id"])
            rows = rows.drop_columns("gene_id").append_column("gene_id", gene_id)
            rows = rows.append_column("gene_symbol", pc.struct_field(parts, "symbol"))
    return Annotations(path, rows, log_left_out(f"Rows of {path}", counts), build)


def with_columns(rows: pa.Table, **columns: pa.ChunkedArray) -> pa.Table:
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def _by_allele(path: str, rows: pa.Table) -> pa.Table:
    """A row for each ALT allele of an id such as 1:200_C/A,T, as EPACTS writes it."""
    if not pc.any(pc.match_substring(rows["variant"], ",")).as_py():
        return rows
    parts = pc.extract_regex(rows["variant"], _SEVERAL_ALTS)
    if parts.null_count < len(parts) and {"consequence", "af"} & set(rows.column_names):
        example = rows["variant"].filter(parts.is_valid())[0].as_py()
        raise ValueError(f"{path} gives one annotation to the several ALT alleles of {example!r}. Give each its own")
    alts = pc.split_pattern(pc.struct_field(parts, "alts").fill_null(""), ",")
    sites, row = pc.coalesce(pc.struct_field(parts, "site"), rows["variant"]), pc.list_parent_indices(alts)
    return with_columns(rows.take(row), variant=pc.binary_join_element_wise(sites.take(row), pc.list_flatten(alts), ""))


def _check_gene_names(path: str, genes: list[str]) -> None:
    """Refuse names that would spread one gene's variants over several tests."""
    if pair := look_alike_labels(genes):
        raise ValueError(f"{path} has both the genes {pair[0]!r} and {pair[1]!r}. Spell each gene in one way")
    if several := next((gene for gene in genes if re.fullmatch(r"[\w.-]+([,;] ?[\w.-]+)+", gene)), None):
        raise ValueError(f"{path} has the gene {several!r}. Give a variant in several genes a row for each")


def _repeated(rows: pa.Table, key: list[str]) -> pa.Table:
    counts = rows.group_by(key, use_threads=False).aggregate([([], "count_all")])
    return counts.filter(pc.field("count_all") > 1)
