"""Genebass's four groups of a gene's variants."""

from collections.abc import Sequence
from typing import Any

import hail as hl

from ..formats.masks import ENSEMBL_VERSION, genebass_groups
from ..spark.annotations import explode_variants
from ..spark.axes import rows_of
from ..spark.transfer import counts_literal


def unversioned(gene_id: Any) -> Any:
    """ENSG00000157766.15 as ENSG00000157766. Other names, such as AC008.1, keep their dots."""
    return gene_id.replace(ENSEMBL_VERSION, "$1")


def groups(matrix: hl.MatrixTable, *, always_keep: Sequence[str] = ()) -> hl.MatrixTable:
    """Give each variant a row for every Genebass group that it is in, so that one run tests all four.

    >>> mt = genebass.groups(annotate.from_vep(mt, rule="genebass"))
    >>> hl_bayesrvat.gene_test(mt.group, mt.ldl, mt.GT, consequence=mt.consequence, max_af=0.01)

    The rows need `gene_id` and `consequence`; without a `gene_symbol` the id stands in. They get `group`, a struct of
    `gene_id` (unversioned), `gene_symbol` and `annotation`. `consequence` becomes the class that is tested, which
    for the synonymous group is "other": `gene_test` would leave out "synonymous". The variants of
    `always_keep`, such as those to condition on, stay even if they are in no group.

    The groups are "pLoF", "missense|LC", "pLoF|missense|LC" and "synonymous", which is the negative control.
    """
    if absent := [name for name in ("gene_id", "consequence") if name not in matrix.row]:
        raise ValueError(f"Genebass's groups need the row fields {' and '.join(absent)}")
    rows = rows_of(matrix)
    given_symbol = rows.gene_symbol if "gene_symbol" in rows.row else hl.missing(hl.tstr)
    label_counts, symbols = rows.aggregate(
        (
            hl.agg.counter(rows.consequence),
            hl.agg.filter(
                hl.is_defined(rows.gene_id) & hl.is_defined(given_symbol),
                hl.agg.group_by(unversioned(rows.gene_id), hl.agg.take(given_symbol, 1, ordering=given_symbol)[0]),
            ),
        )
    )
    classes, masks, left_out = genebass_groups(label_counts)
    memberships = {
        label: [hl.Struct(annotation=group, consequence=name) for group, labels in masks.items() if label in labels]
        for label, name in classes.items()
    }
    lookup = hl.literal(memberships, "dict<str, array<struct{annotation: str, consequence: str}>>")
    matrix = explode_variants(matrix, "group", lookup.get(matrix.consequence), always_keep)
    gene_id = unversioned(matrix.gene_id)
    # One symbol for each id: two would split the gene.
    symbol = hl.literal(symbols, "dict<str, str>").get(gene_id, gene_id)
    group = hl.struct(gene_id=gene_id, gene_symbol=symbol, annotation=matrix.group.annotation)
    matrix = matrix.annotate_rows(
        group=hl.or_missing(hl.is_defined(matrix.group), group), consequence=matrix.group.consequence
    )
    return matrix.annotate_globals(groups_left_out=counts_literal(left_out))
