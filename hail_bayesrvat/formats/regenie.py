"""REGENIE's annotation and set list files."""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from . import values
from .annotations import Annotations, checked_annotations
from .fields import read_fields, read_words
from .masks import NULL, masked, read_masks

logger = logging.getLogger(__name__)


def read_regenie(
    annotations: str, set_list: str | None = None, masks: str | None = None, weights_column: int | None = None
) -> Annotations:
    """Read `--anno-file`. With `set_list`, keep the variants of its sets. With `masks`, test each mask apart.

    `weights_column` counts from 1, as REGENIE's `--weights-col` does.
    """
    rows = _read_annotation_file(str(annotations), weights_column)
    definitions, left_out = {} if masks is None else read_masks(str(masks)), {}
    if set_list is not None:
        listed = _read_set_list(str(set_list))
        key = ["variant", "gene_id"]
        unannotated = listed.join(rows.select(key), key, join_type="left anti", use_threads=False)
        kept = rows.join(listed, key, join_type="left semi", use_threads=False)
        left_out["not in the set list"] = len(rows) - len(kept)
        if any(member.lower() == NULL for members in definitions.values() for member in members):
            rows = pa.concat_tables([kept, unannotated], promote_options="default")
        else:
            rows, left_out["in the set list, but not annotated"] = kept, len(unannotated)
            _name_lost_sets(unannotated, kept, str(set_list))
    if masks is not None:
        rows, left_out["in no mask"] = masked(rows, definitions, str(masks))
    return checked_annotations(str(annotations), rows, left_out)


def _name_lost_sets(unannotated: pa.Table, kept: pa.Table, path: str) -> None:
    """A set's name in another spelling, or semicolons between its variants, would pass for variants left out."""
    if lost := sorted(set(unannotated["gene_id"].unique().to_pylist()) - set(kept["gene_id"].unique().to_pylist())):
        logger.warning(
            "%s: no variant is annotated for %s of its sets, such as %r, so they are not tested. "
            "Spell sets and variants as the annotations do, with commas between the variants.",
            path,
            f"{len(lost):,}",
            lost[0],
        )


def _read_annotation_file(path: str, weights_column: int | None) -> pa.Table:
    columns = read_fields(path, 3, "a variant, a set and a category")
    variant, gene, category, *further = columns
    weights = {}
    if weights_column is not None:
        if not 4 <= weights_column <= len(columns):
            raise ValueError(
                f"--weights-col is {weights_column}, but {path} has {len(columns)} columns, and weights follow column 3"
            )
        weights["weight"] = values.as_arrow(columns[weights_column - 1])
    elif len(further) == 1:
        if values.holds_numbers(category := further[0]):
            raise ValueError(
                f"{path} has four columns, so the third is a domain and the fourth a category, but that holds numbers. "
                "If they are weights, say so (--weights-col 4)"
            )
        logger.info("%s: column 3 holds domains. Each gene is tested as a whole.", path)
    elif further:
        logger.warning("%s: the columns after the third are not used. Name that of weights with --weights-col.", path)
    return pa.table(
        {"variant": variant.text, "gene_id": gene.text, "consequence": values.text_or_null(category), **weights}
    )


def _read_set_list(path: str) -> pa.Table:
    sets = [rows for _, rows in read_words(path, 4, "a set, a chromosome, a position and the variants")]
    variants = [pc.list_slice(rows, 3) for rows in sets]
    genes = [
        pc.list_element(rows, 0).take(pc.list_parent_indices(own)) for rows, own in zip(sets, variants, strict=True)
    ]
    listed = pa.table({"variant": pc.list_flatten(pa.chunked_array(variants)), "gene_id": pa.chunked_array(genes)})
    return listed.group_by(listed.column_names).aggregate([])
