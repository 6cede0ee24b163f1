"""Scores and frequencies from files of their own, added to annotations of any format."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from . import values
from .annotation_table import GENE_NAMES, variant_columns, variant_ids
from .annotations import SCORE_PREFIX, Annotations, with_columns
from .delimited import find_header
from .fields import read_fields
from .masks import ENSEMBL_VERSION
from .matching import MIN_MATCH, Side, report_match
from .score_columns import read_with_scores
from .variant_ids import in_one_spelling


def with_scores(
    annotations: Annotations, path: str, columns: Sequence[str] | None = None, min_match: float = MIN_MATCH
) -> Annotations:
    """Add the scores of a table with a row for each variant, or for each variant and gene.

    It has a header, and needs `gene` only if a variant's scores differ by gene. Ids match in any of their spellings.
    """
    header = find_header(path := str(path), variant_columns)
    if header is None:
        raise ValueError(f"{path} needs a header that names 'variant', or 'chrom', 'pos', 'ref' and 'alt'")
    site, gene = variant_columns(header), header.first_of(GENE_NAMES)
    texts, scores = read_with_scores(header, [*site, *filter(None, [gene])], columns)
    if not scores:
        raise ValueError(f"{path} has no column of scores. Name them with --score-columns")
    if both := [name.removeprefix(SCORE_PREFIX) for name in scores if name in annotations.rows.column_names]:
        raise ValueError(f"{path} and {annotations.path} both have the score {both[0]!r}. Rename one")
    genes = texts[gene].text if gene else None
    return _joined(annotations, path, variant_ids(texts, site), genes, scores, min_match)


def with_frequencies(annotations: Annotations, path: str, min_match: float = MIN_MATCH) -> Annotations:
    """Add those of REGENIE's `--aaf-file`. A variant that it lacks keeps the cohort's own."""
    if "af" in annotations.rows.column_names:
        raise ValueError("--aaf-file and --af-column both give frequencies: choose one")
    variant, frequency, *_ = read_fields(path := str(path), 2, "a variant and its ALT frequency")
    numbers = values.as_numbers(frequency, advice=". The file has no header")
    if (wrong := (numbers < 0) | (numbers > 1)).any():
        raise ValueError(f"{frequency.describe(int(wrong.argmax()))}, which is not a frequency from 0 to 1")
    return _joined(annotations, path, variant.text, None, {"af": pa.array(numbers, from_pandas=True)}, min_match)


def _joined(
    annotations: Annotations,
    path: str,
    ids: pa.ChunkedArray,
    genes: pa.ChunkedArray | None,
    columns: dict[str, pa.Array],
    min_match: float,
) -> Annotations:
    rows = annotations.rows
    ours, theirs = in_one_spelling(rows["variant"]), in_one_spelling(ids)
    ways = [ours]
    if genes is not None and _clashes(theirs, columns):
        theirs = _with_gene(theirs, genes)
        ways = [_with_gene(ours, rows[name]) for name in ("gene_id", "gene_symbol") if name in rows.column_names]
    if clashes := _clashes(theirs, columns):
        raise ValueError(
            f"{path} gives {clashes[0]!r} twice, with different values ({len(clashes):,} such variants). "
            "Keep one row for each variant, or for each variant and gene"
        )
    place = pc.coalesce(*(pc.index_in(way, theirs) for way in ways))
    lacking = pc.unique(rows["variant"].filter(place.is_null()))
    matched = pc.count_distinct(rows["variant"]).as_py() - len(lacking)
    sides = (
        Side(annotations.path, matched + len(lacking), lacking[0].as_py() if len(lacking) else None),
        Side(path, pc.count_distinct(ids).as_py(), None if matched else ids[0].as_py()),
    )
    report_match("variants", matched, sides, min_match=min_match)
    return replace(annotations, rows=with_columns(rows, **{name: x.take(place) for name, x in columns.items()}))


def _with_gene(ids: pa.ChunkedArray, genes: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(ids, pc.replace_substring_regex(genes, ENSEMBL_VERSION, r"\1"), " in ")


def _clashes(keys: pa.ChunkedArray, columns: dict[str, pa.Array]) -> list[str]:
    if pc.count_distinct(keys).as_py() == len(keys):
        return []
    distinct = pa.table({"key": keys, **columns}).group_by(["key", *columns], use_threads=False).aggregate([])
    names, counts = pc.value_counts(distinct["key"]).flatten()
    return names.filter(pc.greater(counts, 1)).to_pylist()
