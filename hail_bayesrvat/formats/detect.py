"""Which of the text formats an annotation file has."""

from collections.abc import Sequence

from .annotation_table import read_annotation_table, variant_columns
from .annotations import Annotations
from .annovar import find_annovar_header, read_annovar
from .delimited import find_header
from .masks import with_masks
from .regenie import read_regenie
from .saige import is_group_line, read_saige
from .set_files import is_set_file, read_set_file
from .text import first_lines
from .vep_tab import is_vep_tab, read_vep_tab


def annotation_format(path: str) -> str:
    """One of "vep", "annovar", "table", "sets", "saige" and "regenie"."""
    if is_vep_tab(path):
        return "vep"
    if find_annovar_header(path):
        return "annovar"
    if find_header(path, variant_columns):
        return "table"
    lines = [line for _, line in first_lines(path) if not line.startswith("#")]
    if lines and is_set_file(lines):
        return "sets"
    return "saige" if any(map(is_group_line, lines)) else "regenie"


def read_annotations(
    path: str,
    *,
    set_list: str | None = None,
    masks: str | None = None,
    scores: Sequence[str] | None = None,
    af_column: str | None = None,
    weights_column: int | None = None,
) -> Annotations:
    """Read a table, or a file of REGENIE, SAIGE, SKAT, GMMAT, VEP or ANNOVAR, whichever `path` is.

    Formats
    -------
    - A plain table has a header with `variant` (or `chrom pos ref alt`, or `locus alleles`) and `gene`. It may have
      `consequence`, `gene_symbol`, `weight`, scores, and outside frequencies in `af_column`.
    - REGENIE's has no header: variant, set, category. At exactly four columns the third is a domain, unless
      ``weights_column=4`` names the fourth as weights. `set_list` keeps only the listed variants. A set such as
      OR4F5(ENSG00000186092) gives a symbol and an id. A line that mixes commas and blanks is refused.
    - SAIGE's has the lines ``GENE var ...``, ``GENE anno ...`` and perhaps ``GENE weight ...``; or one line a gene, as
      in EPACTS and before SAIGE 1.0. ``1:200_C/A,T`` is two variants.
    - SKAT's SetID has set and variant. GMMAT's has set, chromosome, position, REF, ALT and weight.
    - Of ANNOVAR's multianno table, `Func`, `Gene` and `ExonicFunc` of the first gene database are read, and
      ``splicing`` is pLoF. Its scores are as in a plain table.
    - VEP's default or --tab output is read as `annotate.from_vep` reads its struct. A variant is named by its id,
      unless VEP named it or ran with --show_ref_allele. For a VCF, use `annotate.from_vcf`.

    Variants
    --------
    A variant in several genes has a row for each, and a row whose gene is NA, a dot or a dash is left out. An id is a
    position with alleles (1:123:A:G, chr1:123_A/G, 1-123-A-G, 1_123_A_G_b38, 1:123A>G), or one of the genotypes' own,
    such as rs123. An own id that looks like a position matches by name if it has the variant's two alleles, in either
    order. The base before an indel, which ANNOVAR and VEP's tables omit, is taken from the genotypes.

    Scores
    ------
    They are `scores`, or else every further column of numbers. That leaves out columns named like frequencies, counts,
    positions or ids (gnomADe_AF, AC_nfe, Protein_position), and dbNSFP's raw FATHMM, PROVEAN, LRT and ESM1b scores, in
    which low is harmful. Higher must mean more harmful: a column named `sift` becomes `one_minus_sift`, and any other
    you must turn round yourself. ``deleterious(0.01)`` is read as 0.01.

    Labels
    ------
    pLoF, LoF, LC, missense, missenseLC, missense(5/5), other, synonymous, non-coding and the terms of VEP, SnpEff and
    bcftools csq are known, in any letter case. Any other needs a class, in the `consequence_map` of `annotate.attach`.
    `masks` is the file of `with_masks`.
    """
    path = str(path)
    kind = annotation_format(path)
    if kind != "regenie" and (set_list or weights_column is not None):
        raise ValueError(f"A set list and --weights-col go with a REGENIE annotation file, and {path} is not one")
    if kind not in ("table", "annovar") and (scores or af_column):
        raise ValueError(f"Score and frequency columns need a table with a header, and {path} is not one")
    if kind == "regenie":
        try:
            return read_regenie(path, set_list, masks, weights_column)
        except ValueError as error:
            # Without a header to go by, the user may have meant a table.
            raise ValueError(
                f"{error}. ({path} was read as a REGENIE annotation file. A plain table needs a header that names "
                "'gene', and 'variant' or 'chrom', 'pos', 'ref' and 'alt'.)"
            ) from None
    if kind in ("table", "annovar"):
        found = (read_annotation_table if kind == "table" else read_annovar)(path, scores, af_column)
    else:
        found = read_vep_tab(path) if kind == "vep" else read_set_file(path) if kind == "sets" else read_saige(path)
    return found if masks is None else with_masks(found, masks)
