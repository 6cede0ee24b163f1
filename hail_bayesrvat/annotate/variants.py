"""The join of annotations to genotypes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import hail as hl

from ..data.genome import VARIANT_ID, choose_build
from ..formats.annotations import Annotations
from ..formats.consequences import known_labels
from ..formats.matching import MIN_MATCH
from ..formats.variant_ids import UNKNOWN_BASE
from ..formats.variant_join import Tally, VariantJoin, refuse_repeated, refuse_shared_ids, warn_of_swaps
from ..spark.annotations import explode_variants
from ..spark.axes import rows_of
from ..spark.carriers import variant_name
from ..spark.transfer import checkpoint, counts_literal


def attach(
    matrix: hl.MatrixTable,
    annotations: Annotations | hl.Table,
    *,
    consequence_map: Mapping[str, str] | None = None,
    min_match: float = MIN_MATCH,
    always_keep: Sequence[str] = (),
) -> hl.MatrixTable:
    """Give the MatrixTable a row for each annotated variant and gene. No genotype is read.

    >>> mt = hl_bayesrvat.annotate.attach(mt, hl_bayesrvat.formats.read_annotations("genes.tsv"))

    `annotations` comes from a reader, or is a Table with `locus`, `alleles` and `gene_id`. Its other fields become
    row fields. Ids that are not positions are looked up in `rsid`. The join is logged, and refused if less than
    `min_match` of its smaller side matches. The global `annotations_left_out` counts what is left out by reason.
    The variants of `always_keep`, such as those to condition on, stay even if they are in no gene.
    `consequence_map` gives labels of your own a class, as in ``{"intergenic": "non-coding"}``.
    """
    return put_on(matrix, match(rows_of(matrix), annotations, consequence_map, min_match), always_keep)


def match(
    sites: hl.Table, annotations: Annotations | hl.Table, consequence_map: Mapping[str, str] | None, min_match: float
) -> hl.Table:
    """The first half of `attach`: the annotations, keyed as `sites` is, once the join with it has been reported."""
    if list(sites.key) != ["locus", "alleles"]:
        raise ValueError("The MatrixTable must have the row key locus, alleles")
    reference = sites.locus.dtype.reference_genome
    if isinstance(annotations, Annotations):
        choose_build({annotations.path: annotations.build}, reference.name)
    source = annotations.path if isinstance(annotations, Annotations) else "the annotations"
    table = annotations.to_table(reference) if isinstance(annotations, Annotations) else annotations.key_by()
    if absent := [name for name in ("locus", "alleles", "gene_id") if name not in table.row]:
        raise ValueError(f"The annotations lack the fields {', '.join(absent)}")
    if table.locus.dtype != sites.locus.dtype:
        raise ValueError(
            f"The annotations are on the genome build {table.locus.dtype.reference_genome.name}, "
            f"but the genotypes on {reference.name}"
        )
    left_out = dict(hl.eval(table.annotations_left_out)) if "annotations_left_out" in table.globals else {}
    if "variant" not in table.row:
        table = table.annotate(variant=variant_name(table))

    sites = sites.select_globals()
    sites = checkpoint(sites.select(*[name for name in ["rsid"] if name in sites.row]))
    labels = hl.agg.collect_as_set(table.consequence) if "consequence" in table.row else hl.empty_set(hl.tstr)
    lacking = (hl.is_missing(table.locus), table.alleles.first().startswith(UNKNOWN_BASE))
    labels, by_name, unanchored = table.aggregate((labels, *map(hl.agg.any, lacking)))
    in_masks = isinstance(annotations, Annotations) and annotations.has_masks
    if labels := known_labels(labels - {None}, consequence_map, in_masks=in_masks):
        table = table.annotate(consequence=hl.literal(labels).get(table.consequence))
    if unanchored:
        table = _anchored(table, sites)
    if sites.row.dtype.get("rsid") == hl.tstr:
        table = _place_by_own_id(table, sites)
    if by_name and "rsid" in sites.row:
        table = _place_by_name(table, sites)
    table = checkpoint(table.select_globals().key_by("locus", "alleles"))
    left_out |= _compare(sites, table, source, min_match, not by_name)
    return table.drop("variant").annotate_globals(annotations_left_out=counts_literal(left_out))


def put_on(matrix: hl.MatrixTable, matched: hl.Table, always_keep: Sequence[str]) -> hl.MatrixTable:
    """The second half of `attach`."""
    genes = matched.collect_by_key("genes")
    matrix = explode_variants(matrix, "_genes", genes[matrix.row_key].genes, always_keep)
    matrix = matrix.annotate_rows(**matrix["_genes"]).drop("_genes")
    return matrix.annotate_globals(**matched.index_globals())


def _anchored(table: hl.Table, sites: hl.Table) -> hl.Table:
    """Give the indels of `anchored_id` their first base, from the genotypes."""
    indels = sites.filter(hl.len(hl.set(sites.alleles.map(lambda allele: allele[0]))) == 1).key_by()
    indels = indels.select(
        "locus", whole=indels.alleles, alleles=indels.alleles.map(lambda own: UNKNOWN_BASE + own[1:])
    )
    found = indels.key_by("locus", "alleles")[table.locus, table.alleles]
    return table.annotate(alleles=hl.or_else(found.whole, table.alleles))


def _place_by_own_id(table: hl.Table, sites: hl.Table) -> hl.Table:
    """Move a position that is one variant's own id to that variant, if it has those alleles in either order."""
    named = sites.key_by()
    named = named.annotate(parts=named.rsid.first_match_in(re.sub(r"\?P<\w+>", "", VARIANT_ID)))
    named = named.annotate(stated=named.parts[2:].map(lambda allele: allele.upper()))
    named = named.filter(hl.sorted(named.stated) == hl.sorted(named.alleles))
    if named.all((named.stated == named.alleles) & (hl.int32(named.parts[1]) == named.locus.position)):
        return table
    named = named.group_by("rsid").aggregate(found=hl.agg.collect(named.row.select("locus", "alleles")))
    found = named[table.variant].found
    table = checkpoint(table.annotate(_found=hl.or_missing(hl.len(found) == 1, found[0])))
    swapped = table.filter(table["_found"].alleles == hl.reversed(table.alleles)).key_by("variant").distinct()
    warn_of_swaps(Tally(*swapped.aggregate((hl.agg.count(), _first(swapped.variant)))))
    return table.annotate(**{key: hl.or_else(table["_found"][key], table[key]) for key in sites.key}).drop("_found")


def _place_by_name(table: hl.Table, sites: hl.Table) -> hl.Table:
    """Fill in `locus` and `alleles` from the genotypes' ids."""
    named = sites.key_by()
    named = named.annotate(rsid=named.rsid.split(";")).explode("rsid")
    named = named.group_by("rsid").aggregate(found=hl.agg.collect_as_set(named.row.select("locus", "alleles")))
    table = table.annotate(_found=hl.or_missing(hl.is_missing(table.locus), hl.array(named[table.variant].found)))
    table = checkpoint(table)
    found = table["_found"]
    count, example = table.aggregate(hl.agg.filter(hl.len(found) > 1, (hl.agg.count(), _first(table.variant))))
    refuse_shared_ids(Tally(count, example))
    return table.annotate(**{key: hl.or_else(found[0][key], table[key]) for key in ("locus", "alleles")}).drop("_found")


def _first(text: Any) -> Any:
    return hl.agg.take(text, 1, ordering=text).first()


def _survey(sites: hl.Table, table: hl.Table) -> Any:
    """Counts and examples of how the variants of the two sides meet, in one ordered pass."""
    annotated = table.filter(hl.is_defined(table.locus)).select("variant").distinct()
    both = sites.select(genotyped=True).distinct().join(annotated, how="outer")
    # What else is at a position tells why a variant did not match.
    by_position = sites.key_by("locus").select("alleles").collect_by_key("here")
    both = both.annotate(here=by_position[both.locus].here.alleles)

    def tally(condition: Any, example: Any) -> Any:
        return hl.agg.filter(condition, hl.struct(n=hl.agg.count(), example=hl.agg.take(example, 1).first()))

    genotyped, own_id = hl.is_defined(both.genotyped), variant_name(both)
    return both.aggregate(
        hl.struct(
            genotyped=hl.agg.count_where(genotyped),
            unsplit=tally(genotyped & (hl.len(both.alleles) > 2), own_id),
            repeated=tally(hl.len(both.here.filter(lambda other: other == both.alleles)) > 1, own_id),
            only_ours=tally(hl.is_missing(both.variant), own_id),
            only_theirs=tally(~genotyped, both.variant),
            swapped=tally(~genotyped & both.here.contains(hl.reversed(both.alleles)), both.variant),
            at_our_positions=hl.agg.count_where(~genotyped & hl.is_defined(both.here)),
        )
    )


def _unplaced(table: hl.Table) -> tuple[int, str | None, int]:
    """The number of ids without a position, an example, and how many of them name one outside the reference."""
    ids = table.filter(hl.is_missing(table.locus)).key_by("variant").distinct()
    return ids.aggregate((hl.agg.count(), _first(ids.variant), hl.agg.count_where(hl.is_defined(ids.alleles))))


def _compare(sites: hl.Table, table: hl.Table, source: str, min_match: float, all_placed: bool) -> dict[str, int]:
    """Report the join, and count the variants that only one side has."""
    seen = _survey(sites, table)
    if seen.unsplit.n:
        raise ValueError(
            f"The genotypes have multi-allelic rows, such as {seen.unsplit.example}: use hl.split_multi_hts"
        )
    refuse_repeated(Tally(**seen.repeated))

    n_unplaced, unplaced_example, n_off_reference = (0, None, 0) if all_placed else _unplaced(table)
    join = VariantJoin(
        n_genotyped=seen.genotyped,
        only_genotyped=Tally(**seen.only_ours),
        only_annotated=Tally(**seen.only_theirs),
        swapped=Tally(**seen.swapped),
        n_at_genotyped_positions=seen.at_our_positions,
        unplaced=Tally(n_unplaced, unplaced_example),
        n_off_reference=n_off_reference,
    )
    return join.report(source, sites.locus.dtype.reference_genome.name, min_match)
