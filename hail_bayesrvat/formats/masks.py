"""Masks: sets of labels, each of which is tested apart. REGENIE's come from a file, and Genebass has four."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from .annotations import Annotations, with_columns
from .consequences import genebass_class, known_labels
from .fields import read_words
from .matching import log_left_out

logger = logging.getLogger(__name__)

NULL = "null"  # REGENIE's category for a variant without one
GROUPS = ("pLoF", "missense|LC", "pLoF|missense|LC", "synonymous")
GROUP_KEY = ("gene_id", "gene_symbol", "annotation")
ENSEMBL_VERSION = r"^(ENS[A-Z]*G\d+)\.\d+"


def in_masks(rows: pa.Table, labels: pa.ChunkedArray, masks: Mapping[str, Collection[str]]) -> tuple[pa.Table, int]:
    """A copy of each row for every mask that has its label, named in `annotation`; and the number of rows in none."""

    def rows_of(members: Collection[str]) -> pa.Table:
        return rows.filter(pc.is_in(labels, pa.array(sorted(members), pa.string())))

    parts = [(name, rows_of(members)) for name, members in masks.items()]
    masked = pa.concat_tables(part.append_column("annotation", pa.repeat(name, len(part))) for name, part in parts)
    return masked, len(rows) - len(rows_of(set().union(*masks.values())))


def read_masks(path: str) -> dict[str, list[str]]:
    """REGENIE's mask file: each mask's categories."""
    masks: dict[str, list[str]] = {}
    for numbers, rows in read_words(path, 2, "a mask and its categories"):
        for number, (name, *members) in zip(numbers, rows.to_pylist(), strict=True):
            if name in masks:
                raise ValueError(f"{path}, line {number}: the mask {name!r} is defined twice")
            masks[name] = members
    return masks


def masked(rows: pa.Table, masks: Mapping[str, Collection[str]], path: str) -> tuple[pa.Table, int]:
    """`in_masks`, by categories in any letter case. A label that joins several terms is in the masks of each."""
    labels = rows["consequence"].fill_null(NULL)
    terms = {label: {label.lower(), *re.split(r"\s*[&,]\s*", label.lower())} for label in pc.unique(labels).to_pylist()}
    present, chosen = set().union(*terms.values()), {}
    for name, members in masks.items():
        chosen[name] = {label for label, own in terms.items() if own & set(map(str.lower, members))}
        if unknown := [member for member in members if member.lower() not in present]:
            outcome, seen = "" if chosen[name] else ", so the mask is not tested", ", ".join(sorted(terms)[:20])
            logger.warning(
                "%s: no variant has the categories %s of %r%s. They have: %s.",
                path,
                ", ".join(unknown),
                name,
                outcome,
                seen,
            )
    if not any(chosen.values()):
        raise ValueError(f"No variant is in a mask of {path}. Their categories are: {', '.join(sorted(terms)[:20])}")
    # A mask that names NULL asks for those variants to be tested.
    return in_masks(with_columns(rows, consequence=rows["consequence"].fill_null("other")), labels, chosen)


def with_masks(annotations: Annotations, path: str) -> Annotations:
    """The annotations with a row for each mask of REGENIE's mask file that a variant is in.

    Each line has a mask and its categories. Each mask is tested apart, under the key field `annotation`. A category is
    a consequence label, or one of the terms that it joins with ``&``; for VEP's annotation it is a class such as pLoF.

    Every variant of a mask is tested: a synonymous or non-coding one as "other", and so is one without a label, whose
    category is NULL. With ``read_annotations(path, set_list=..., masks=...)``, NULL also holds those that are only in
    the set list.
    """
    if "consequence" not in annotations.rows.column_names:
        raise ValueError(f"Masks need consequences, and {annotations.path} has none")
    rows, n_in_none = masked(annotations.rows, read_masks(str(path)), str(path))
    left_out = log_left_out(f"Rows of {annotations.path}", {"in no mask": n_in_none})
    return replace(annotations, rows=rows, left_out=annotations.left_out | left_out)


def genebass_groups(counts: Mapping[str | None, int]) -> tuple[dict[str, str], dict[str, set[str]], dict[str, int]]:
    """From the variants by label: the class that each label is tested as, each group's labels, and what is left out.

    The synonymous group is tested as "other", since "synonymous" is left out.
    """
    classes = {label: genebass_class(known) for label, known in known_labels(filter(None, counts)).items()}
    masks = {group: {label for label, name in classes.items() if name in group.split("|")} for group in GROUPS}
    grouped = set().union(*masks.values())
    left_out = {f"in no group: {label or 'no label'}": n for label, n in counts.items() if label not in grouped}
    if not grouped:
        raise ValueError(f"No variant is in any of Genebass's groups: {left_out}")
    tested = {label: "other" if classes[label] == "synonymous" else str(classes[label]) for label in sorted(grouped)}
    return tested, masks, log_left_out("Variants", left_out)


def in_genebass_groups(annotations: Annotations) -> tuple[Annotations, dict[str, int]]:
    """What `genebass.groups` does for a MatrixTable, and the variants that are left out."""
    rows = annotations.rows
    if "consequence" not in rows.column_names:
        raise ValueError(f"Genebass's groups need consequences, and {annotations.path} has none")
    counts = pc.value_counts(rows["consequence"]).to_pylist()
    classes, masks, left_out = genebass_groups({each["values"]: each["counts"] for each in counts})
    rows = with_columns(rows, gene_id=pc.replace_substring_regex(rows["gene_id"], ENSEMBL_VERSION, r"\1"))
    rows = with_columns(rows, gene_symbol=pc.coalesce(symbols_of(rows, rows["gene_id"]), rows["gene_id"]))
    rows = in_masks(rows, rows["consequence"], masks)[0]
    return replace(annotations, rows=with_columns(rows, consequence=recoded(rows["consequence"], classes))), left_out


def with_known_labels(annotations: Annotations, consequence_map: Mapping[str, str]) -> Annotations:
    if "consequence" not in (rows := annotations.rows).column_names:
        return annotations
    given = pc.unique(rows["consequence"]).drop_null().to_pylist()
    labels = known_labels(given, consequence_map, in_masks=annotations.has_masks)
    return replace(annotations, rows=with_columns(rows, consequence=recoded(rows["consequence"], labels)))


def key_of(annotations: Annotations) -> list[str]:
    return ["gene_id", *["annotation"] * annotations.has_masks]


def symbols_by_gene(rows: pa.Table, key: Collection[str]) -> pa.Table | None:
    """`gene_id` and `gene_symbol`, unless that is in the key or unknown."""
    if "gene_symbol" in key or "gene_symbol" not in rows.column_names:
        return None
    genes = pc.unique(rows["gene_id"])
    return pa.table({"gene_id": genes, "gene_symbol": symbols_of(rows, genes)})


def symbols_of(rows: pa.Table, gene_ids: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """One symbol for each id: two would split the gene."""
    if "gene_symbol" not in rows.column_names:
        return pa.nulls(len(gene_ids), pa.string())
    genes = rows.group_by("gene_id").aggregate([("gene_symbol", "min")])
    return genes["gene_symbol_min"].take(pc.index_in(gene_ids, genes["gene_id"]))


def recoded(labels: pa.ChunkedArray, mapping: Mapping[str, str]) -> pa.ChunkedArray:
    """Null where the mapping has none."""
    old, new = (pa.array(list(side), pa.string()) for side in (mapping, mapping.values()))
    return pc.take(new, pc.index_in(labels, old))
