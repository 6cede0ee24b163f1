"""From VEP's annotation to a row for each variant and gene."""

from collections.abc import Sequence
from typing import Any

import hail as hl

from ..data.genome import choose_build
from ..formats.genotypes import beyond_the_end, on_unknown_contig
from ..formats.matching import log_left_out
from ..formats.variant_ids import VariantIds
from ..formats.vep import read_vep_vcf
from ..formats.vep_rules import CANONICAL_MARKS, NOT_CANONICAL, UNTOLD_ALLELE, Reading, report_pairs
from ..spark.axes import rows_of
from ..spark.named import as_genome
from ..spark.session import Workspace
from ..spark.transfer import checkpoint, counts_literal
from .transcripts import judge, of_allele, read_transcripts
from .variants import attach


def from_vep(
    dataset: Any,
    field: str = "vep",
    *,
    rule: str = "paper",
    transcripts: str = "canonical",
    csq_header: str | None = None,
    always_keep: Sequence[str] = (),
) -> Any:
    """Give a Table or MatrixTable a row for each variant and gene that it is coding in.

    >>> mt = hl_bayesrvat.annotate.from_vep(hl.vep(mt))
    >>> hl_bayesrvat.gene_test(mt.gene_id, mt.ldl, mt.GT, consequence=mt.consequence, scores=mt.scores)

    `field` names VEP's struct, or a CSQ field such as "info.CSQ" whose header line is `csq_header`. `rule` is "paper"
    or "genebass". Of a gene's `transcripts` ("canonical" or "all"), the worst hit counts.

    The rows get `gene_id`, `gene_symbol`, `consequence` (str) and `scores` (struct of float64, higher is more
    harmful). The global `annotations_left_out` counts the rest by reason. A Table keeps only its key.
    A MatrixTable keeps the variants of `always_keep`, such as those to condition on, even if they are not coding.

    The struct is that of `hl.vep` or of gnomAD. The scores are those of SIFT (turned round), PolyPhen, CADD, REVEL,
    AlphaMissense, PrimateAI, Condel and SpliceAI that have values. docs/inputs.md gives each rule's classes.
    """
    sites = rows_of(dataset) if isinstance(dataset, hl.MatrixTable) else dataset
    if not {"locus", "alleles"} <= set(sites.row):
        raise ValueError("The dataset needs the row fields locus and alleles")
    if csq_header is None and "vep_csq_header" in sites.globals:
        csq_header = hl.eval(sites.vep_csq_header)

    sites = sites.key_by()
    entries, without_gene, reading = read_transcripts(_field(sites, field), csq_header, rule, transcripts)
    with Workspace() as workspace:
        pairs = workspace.checkpoint(_pairs(_by_allele(sites, entries, without_gene, reading), reading))
    table = _counted(pairs)
    return attach(dataset, table, always_keep=always_keep) if isinstance(dataset, hl.MatrixTable) else table


def from_vcf(
    path: str, reference_genome: str | None = None, *, rule: str = "paper", transcripts: str = "canonical"
) -> hl.Table:
    """`from_vep` for a VCF from VEP, SnpEff or bcftools csq. Its header gives the INFO key and the columns.

    The key is CSQ, vep, ANN or BCSQ. Returns a Table for `attach`. SnpEff and bcftools mark no canonical transcript, so
    the worst of all counts. Run bcftools csq with --local-csq: a variant that has only the joint consequence of a
    haplotype is left out, with a warning. So is one without an annotation, or a coding one without a gene's transcript.
    """
    annotations = read_vep_vcf(str(path), rule, transcripts, reference_genome)
    build = choose_build({annotations.path: annotations.build}, reference_genome)
    ids = VariantIds.of(annotations.rows["variant"].unique(), as_genome(build))
    if ids.off_reference:
        raise ValueError(beyond_the_end(path, ids.off_reference[0].as_py(), build))
    table = annotations.to_table(build)
    strays = log_left_out("Variants", {on_unknown_contig(build): table.filter(hl.is_missing(table.locus)).count()})
    table = table.filter(hl.is_defined(table.locus)).key_by("locus", "alleles").drop("variant")
    return checkpoint(table.annotate_globals(annotations_left_out=counts_literal(annotations.left_out | strays)))


def _field(sites: hl.Table, field: str) -> Any:
    value = sites.row
    for name in field.split("."):
        if not isinstance(value.dtype, hl.tstruct) or name not in value:
            raise ValueError(f"The dataset has no row field {field!r}. Its row fields are: {', '.join(sites.row)}")
        value = value[name]
    return value


def _by_allele(sites: hl.Table, entries: Any, without_gene: Any, reading: Reading) -> hl.Table:
    """A row for each ALT allele, spelled as `hl.split_multi` spells it, with its own transcripts."""
    before_split = sites.a_index if "a_index" in sites.row else hl.missing(hl.tint32)
    indices = hl.range(1, hl.len(sites.alleles)).filter(lambda index: sites.alleles[index] != "*")
    fields = {"entries": entries, "without_gene": without_gene, "before_split": before_split, "alt": indices}
    rows = sites.select("locus", "alleles", **fields).explode("alt")
    trimmed = hl.min_rep(rows.locus, [rows.alleles[0], rows.alleles[rows.alt]])
    variant = hl.if_else(hl.len(rows.alleles) > 2, trimmed, hl.struct(locus=rows.locus, alleles=rows.alleles))
    return rows.select(
        **variant,
        without_gene=hl.or_missing(hl.len(rows.entries) == 0, rows.without_gene),
        entries=of_allele(rows.entries, rows.alleles, rows.alt, rows.before_split, reading.trims_alleles),
    ).select_globals()


def _pairs(rows: hl.Table, reading: Reading) -> hl.Table:
    """A row for each variant and gene, and one for a variant without any, with the reason if it is left out."""

    def judged(entry: Any) -> Any:
        eligible = hl.or_else(hl.set(CANONICAL_MARKS).contains(entry.canonical), False) | (not reading.canonical_only)
        return entry.select("gene_id", "gene_symbol", "scores", **judge(reading.rule, entry), eligible=eligible)

    def worst(transcripts: Any) -> Any:
        def order(each: Any) -> Any:
            # Among equally severe transcripts gnomAD takes the one that PolyPhen finds worst.
            return (~each.eligible, each.rank, -each.scores.get("polyphen", hl.float64(0)))

        return hl.sorted(transcripts, key=order)[0]

    genes = hl.group_by(lambda each: each.gene_id, rows.entries.map(judged)).values().map(worst)
    none = hl.array([hl.missing(genes.dtype.element_type)])
    rows = rows.annotate(gene=hl.if_else(hl.len(rows.entries) > 0, genes, none)).drop("entries").explode("gene")
    left_out = (
        hl.case()
        .when(hl.is_defined(rows.without_gene), rows.without_gene)
        .when(hl.is_missing(rows.gene), UNTOLD_ALLELE)
        .when(~rows.gene.eligible & hl.is_missing(rows.gene.left_out), NOT_CANONICAL)
        .default(rows.gene.left_out)
    )
    fields = rows.gene.select("gene_id", "gene_symbol", "consequence", "scores")
    return rows.select("locus", "alleles", **fields, left_out=left_out)


def _counted(pairs: hl.Table) -> hl.Table:
    """The pairs that are kept, with the scores that have values, and the counts of the others."""
    ensembl, kept = hl.or_else(pairs.gene_id.startswith("ENS"), False), hl.is_missing(pairs.left_out)
    seen = pairs.aggregate(
        hl.struct(
            reasons=hl.agg.filter(~kept, hl.agg.counter(pairs.left_out)),
            kept=hl.agg.filter(kept, hl.agg.counter(ensembl)),
            scores=hl.struct(**{name: hl.agg.any(kept & hl.is_defined(x)) for name, x in pairs.scores.items()}),
        )
    )
    counts = report_pairs(seen.reasons, seen.kept.get(True, 0), seen.kept.get(False, 0))
    kept &= ensembl | (True not in seen.kept)
    pairs = pairs.filter(kept).drop("left_out")
    pairs = pairs.annotate(scores=pairs.scores.select(*(name for name, present in seen.scores.items() if present)))
    return checkpoint(pairs.key_by("locus", "alleles").annotate_globals(annotations_left_out=counts_literal(counts)))
