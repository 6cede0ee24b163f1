"""Genotypes as Hail holds them, from a MatrixTable, kept carriers, a VariantDataset, VCFs or a PLINK fileset."""

from collections.abc import Sequence
from typing import Any

import hail as hl

from ..data.genome import DEFAULT_BUILD
from ..formats.genotypes import dataset_format
from ..formats.text import require_file
from ..readers import bed
from ..readers.storage import companion, read_range
from ..readers.vcf_header import is_vcf
from .axes import rows_of
from .entries import as_tested
from .kept import CARRIERS
from .named import as_genome
from .session import Workspace
from .vcf_import import import_vcf, unplaced_rows


def _format(path: str) -> str:
    """One of "mt", "vds", "plink" and "vcf"."""
    if kind := dataset_format(path):
        return kind
    require_file(path)
    if read_range(path, 0, len(bed.MAGIC)) == bed.MAGIC:
        return "plink"
    if ".vcf" in path.lower() and is_vcf(path):
        return "vcf"
    raise ValueError(f"{path} is not a .mt, a .vds, a VCF or a PLINK .bed. For PGEN, BGEN or BCF, use sparsify(path)")


def read_genotypes(
    paths: str | Sequence[str], reference_genome: str | None = None, *, entry: str = "GT", ref_first: bool = False
) -> Any:
    """A VariantDataset, or a MatrixTable with multi-allelic rows split and `entry` as its only entry field.

    Only VCFs may be several. `ref_first` says that the first allele of a .bim is the reference.

    This gives every entry, for your own QC, through Hail's importers, which are far slower than `sparsify`. It reads:

    - a MatrixTable keyed by `locus, alleles`, or kept carriers
    - a VariantDataset, which is returned as it is, for `sparsify`
    - VCFs of the same samples, up to version 4.5. Plain gzip is read on one core. A half-call ``./1`` becomes ``0/1``
    - one PLINK 1 .bed

    The build is the file's own, or else `reference_genome`, or else GRCh38. `FT` and a haploid `GT` count as they do in
    `gene_test`.
    """
    paths = [str(path).rstrip("/") for path in (paths if isinstance(paths, list | tuple) else [paths])]
    with Workspace():
        return _read(paths, reference_genome, entry, ref_first)


def _read(paths: list[str], reference_genome: str | None, entry: str, ref_first: bool) -> Any:
    kinds = {_format(path) for path in paths}
    if len(paths) > 1 and kinds != {"vcf"}:
        raise ValueError("Several genotype files must all be VCFs of the same samples")
    if ref_first and kinds != {"plink"}:
        raise ValueError("ref_first (--ref-first) is only for a PLINK .bed")
    if kinds == {"plink"}:
        return _select_entry(_import_plink(paths[0], reference_genome, ref_first), entry, paths[0])
    if kinds == {"vds"}:
        dataset = hl.vds.read_vds(paths[0])
        _check_rows(dataset.variant_data, reference_genome, paths[0])
        return dataset
    matrix = import_vcf(paths, reference_genome) if kinds == {"vcf"} else hl.read_matrix_table(paths[0])
    _check_rows(matrix, reference_genome, paths[0])
    if CARRIERS in matrix.row and entry not in matrix.entry:
        return matrix
    return _split(_select_entry(matrix, entry, paths[0]), entry)


def _check_rows(matrix: hl.MatrixTable, reference_genome: str | None, path: str) -> None:
    if list(matrix.row_key) != ["locus", "alleles"]:
        raise ValueError(f"{path} must have the row key locus, alleles, not {', '.join(matrix.row_key) or 'none'}")
    own = matrix.locus.dtype.reference_genome.name
    if reference_genome not in (None, own):
        raise ValueError(f"{path} is on the genome build {own}, not on {reference_genome}")


def _select_entry(matrix: hl.MatrixTable, entry: str, path: str) -> hl.MatrixTable:
    if entry not in matrix.entry:
        fields = ", ".join(matrix.entry) or "none"
        raise ValueError(f"{path} has no entry field {entry!r} (--entry). Its entry fields are: {fields}")
    return matrix.select_entries(**{entry: as_tested(matrix, matrix[entry])})


def _import_plink(path: str, reference_genome: str | None, ref_first: bool) -> hl.MatrixTable:
    reference = reference_genome or DEFAULT_BUILD
    bim = companion(path, ".bim")
    left_out = unplaced_rows(hl.import_lines(bim), r"^\s*(\S+)\s+\S+\s+\S+\s+(-?\d+)\s", reference, bim)
    matrix = hl.import_plink(
        path,
        bim,
        companion(path, ".fam"),
        reference_genome=reference,
        contig_recoding=as_genome(reference).recoding,
        a2_reference=not ref_first,
        quant_pheno=True,
        skip_invalid_loci=True,
    )
    return matrix.select_cols("fam_id").annotate_globals(**left_out)


def _split(matrix: hl.MatrixTable, entry: str) -> hl.MatrixTable:
    per_allele = isinstance(matrix[entry].dtype, hl.tarray)
    # Splitting reads the genotypes more than once, so a look at the rows alone pays.
    rows = rows_of(matrix)
    if rows.all(hl.len(rows.alleles) == 2):
        return matrix.select_entries(**{entry: matrix[entry][0]}) if per_allele else matrix
    if not per_allele and matrix[entry].dtype != hl.tcall:
        raise ValueError(f"Multi-allelic variants cannot be split, since {entry!r} is one number for all their alleles")
    matrix = hl.split_multi(matrix, permit_shuffle=True)
    value = matrix[entry][matrix.a_index - 1] if per_allele else hl.downcode(matrix[entry], matrix.a_index)
    return matrix.select_entries(**{entry: value}).drop("old_locus", "old_alleles")
