"""Joins with published tables that say how much matched."""

from typing import Any

import hail as hl

from ..formats.matching import MIN_MATCH, report_match, side_of
from ..spark.axes import rows_of
from ..spark.transfer import distinct
from .grouping import unversioned


def join(
    published: hl.MatrixTable, ours: hl.MatrixTable, name: str = "ours", *, min_match: float = MIN_MATCH
) -> hl.MatrixTable:
    """Put our entries on Genebass's or All of Us's MatrixTable as the field `name`, after a check of the keys.

    Unlike a plain join, it also matches a gene whose symbol has changed.
    """
    if (published.row_key.dtype, published.col_key.dtype) != (ours.row_key.dtype, ours.col_key.dtype):
        raise ValueError(
            f"The keys differ: {[*published.row_key, *published.col_key]} and {[*ours.row_key, *ours.col_key]}. "
            "Convert the results with to_matrix_table or to_all_of_us"
        )
    # A symbol changes between releases of the annotation; the id does not.
    their_rows = rows_of(published)
    ours = _with_symbols_of(their_rows, ours).checkpoint(hl.utils.new_temp_file("ours", "mt"))
    for items, theirs, own in (
        ("genes and groups", their_rows, ours.rows()),
        ("traits", published.cols(), ours.cols()),
    ):
        _report(items, "the published table", _keys(theirs), _keys(own), min_match)
    return published.annotate_entries(**{name: ours[published.row_key, published.col_key]})


def _keys(table: hl.Table) -> set[str]:
    return set(distinct(table, hl.delimit([hl.str(part) for part in table.key.values()], ", ")))


def _with_symbols_of(rows: hl.Table, ours: hl.MatrixTable) -> hl.MatrixTable:
    symbols = dict(distinct(rows, hl.array([rows.gene_id, rows.gene_symbol])))
    symbol = hl.literal(symbols, "dict<str, str>").get(ours.gene_id, ours.gene_symbol)
    return ours.key_rows_by(**{name: symbol if name == "gene_symbol" else ours[name] for name in ours.row_key})


def annotate_constraint(results: hl.Table, constraint: hl.Table, *, min_match: float = MIN_MATCH) -> hl.Table:
    """Add the field `constraint` from gnomAD's table (v2 or v4, by gene or by transcript).

    Genes are matched by their unversioned Ensembl id. The MANE Select transcript counts, or else the canonical one.
    """
    if "gene_id" not in constraint.row or "gene_id" not in results.row:
        raise ValueError("The results and the constraint table both need the field gene_id")
    table = constraint.key_by().select_globals()
    flags = [hl.or_else(table[flag], False) for flag in ("mane_select", "canonical") if flag in table.row]
    order = hl.tuple([*(~flag for flag in flags), table.row.get("transcript", table.gene_id)])
    by_gene = table.group_by(_gene=unversioned(table.gene_id)).aggregate(best=hl.agg.take(table.row, 1, order)[0])

    def ids(of: Any) -> set[str]:
        return set(distinct(of, unversioned(of.gene_id))) - {None}

    _report("genes", "the constraint table", ids(table), ids(results), min_match)
    return results.annotate(constraint=by_gene[unversioned(results.gene_id)].best)


def _report(items: str, name: str, theirs: set[str], own: set[str], min_match: float) -> None:
    sides = (side_of("the results", own, theirs), side_of(name, theirs, own))
    report_match(items, len(own & theirs), sides, min_match=min_match)
