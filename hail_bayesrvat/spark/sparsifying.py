"""Making kept carriers, from Hail's datasets or straight from genotype files."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import hail as hl
import numpy as np
import pyarrow as pa

from ..data.frequency import check_max_af
from ..engine.chunks import kept_schema, to_keep
from ..engine.files import chunks_to_keep
from ..engine.index import unsplit_message
from ..engine.scan import check_major_alleles
from ..failures import require
from ..formats.genotypes import FileOptions, GenotypeSet
from ..formats.matching import log_left_out
from .arguments import require_spark, require_variant_fields, source_of
from .carriers import COLUMNS, ENTRIES, carriers_of, localize, variant_name
from .executors import require_readers
from .jobs import progress
from .kept import CARRIERS, PLACE, as_matrix, identify_cohort, stamped
from .named import as_genome, genome_of, is_named
from .session import Workspace, refuse_unless
from .transfer import counts_literal
from .vds import split_carriers
from .workers import SparkWorkers


def sparsify(x: Any, max_af: float = 0.01, *, always_keep: Sequence[str] = (), **file_options: Any) -> hl.MatrixTable:
    """Keep each rare variant's carriers, so that later tests need not read the genotypes.

    Example::

        sparsify(mt.GT).write("kept.mt")  # or sparsify("exomes_chr*.pgen")
        kept = hl.read_matrix_table("kept.mt")
        gene_test(kept.gene_id, kept.ldl, kept.carriers, consequence=kept.consequence)

    `x` is a call or dosage entry expression; a VariantDataset, whose multi-allelic rows are split; or the paths of
    PLINK, PGEN, BGEN or VCF files. Variants above `max_af` keep their rows and lose their carriers, unless
    `always_keep` names them ("1:123:A:G"), for `condition_on`.

    Files take the command line's options: `reference_genome`, `entry`, `ref_first`, `sample`, `keep`, `remove`,
    `extract`, `exclude` and `keep_filtered`. They give the row field `rsid` and the column fields `s` and `fam_id`.

    Returns the same rows and columns with no entries, the row field `carriers` and the column field `carrier_index`.
    They are already computed, into Hail's temporary folder: `write` them to keep them.

    Kept carriers
    -------------
    Filter, annotate, reorder and explode them as usual. Counts and frequencies are worked out again among the samples
    that remain, but a variant that was too common to keep stays out; hence a `max_af` ten times that of `gene_test`.
    Chromosomes kept from the same samples can be joined with `union_rows`. Rows and columns of different cohorts are
    refused, and so is a test at a higher `max_af` than was kept.

    - `carriers.samples`, `carriers.dosages`: the carriers' original columns and their dosages, without phase
    - `carriers.uncalled_gaps`: the original columns without a call: the first, and then each less the one before. Each
      takes about a byte, which soon outweighs the carriers. These three are missing above `max_af`
    - `carriers.call_rate`: among the original samples
    - `carriers.source`: `format_version`, `cohort` (a digest of the sample keys in order), `n_samples` and `max_af`
    - `carrier_index`: `cohort`, and the sample's original `index`

    Format 1 has only call rates, so its missing calls count as non-carriers. That inflates the tests where cases and
    controls differ in call rate. A run warns of it: run `sparsify` again.

    A VariantDataset
    ----------------
    It has `GT`, or `LGT` and `LA`. Only its variant data are read, so a hole is a reference call: apply genotype
    filters first. Each ALT allele but ``*`` and ``<NON_REF>`` gets a row in its minimal form, with `a_index` and
    `was_split`.

    Genotype files
    --------------
    Give any number of files, PLINK prefixes or patterns. The command line reads them in the same way.

    - A .bed needs its .bim and .fam, and a .pgen its .psam and its .pvar or .pvar.zst. A BGEN needs ids, in a .sample
      or in itself, and a .bgi spares a pass. A VCF or BCF is read on several cores if it has a .tbi or .csi.
    - The build is that of the contig lengths in a VCF or .pvar, or else GRCh38. ``chr1``, ``1`` and ``01`` are one
      contig, and so are PLINK's ``23`` and ``X``.
    - Each ALT allele but ``*``, ``<*>`` and ``<NON_REF>`` gets a row in its minimal form. Indels are not left-aligned.
    - A haploid call or dosage is doubled, and a call whose `FT` failed is missing. A half-call such as ``./1`` keeps
      its carrier, and is missing for the other alleles.
    - Variants on chromosome 0, at position 0 or with a failed FILTER are left out and counted. So are those on a contig
      outside the build, such as a decoy, except in a command's run without Java.
    - Samples are matched by id between files, and a file that lacks someone who is analysed is refused. So is an
      annotated variant that comes twice.
    - If ALT is the commoner allele in most variants, a .bim or BGEN is refused, since its alleles look swapped. Other
      formats, and under ten variants, get a warning.
    - Also refused are a sample-major .bed, a .pgen with a separate .pgi, a ploidy above 2, a file that is cut short, a
      stale index, and a companion file from another set.
    - In a bucket, a .bed is read by ranges. Any other file is copied, once for each machine, into TMPDIR.
    """
    require_spark()
    check_max_af(max_af)
    if isinstance(x, str | os.PathLike | list | tuple):
        return from_files(GenotypeSet.open(x, FileOptions(**file_options), always_keep), max_af)
    require(not file_options, f"{', '.join(file_options)}: only genotype files take that. Filter x in Hail.")
    is_vds = isinstance(x, hl.vds.VariantDataset)
    matrix = x.variant_data if is_vds else source_of(x)
    require_variant_fields(matrix)
    for name in (CARRIERS, PLACE):
        require(
            name not in matrix._fields, f"x: its MatrixTable already has a field `{name}`. Rename it, or test from it."
        )
    named = genome_of(matrix).parse("always_keep", always_keep)

    def keep_up_to(row: Any) -> Any:
        return hl.if_else(is_named(row, named), 1, max_af)

    if is_vds:
        table = split_carriers(matrix, keep_up_to)
        found = table[CARRIERS]
    else:
        table = localize(matrix, x)
        split = hl.len(table.alleles) == 2
        found = refuse_unless(split, carriers_of(table, keep_up_to(table)), unsplit_message(variant_name(table)))
    cohort, n_samples = identify_cohort(matrix.key_cols_by().cols(), list(matrix.col_key))
    table = table.annotate(**{CARRIERS: stamped(found.drop("allele_count"), cohort, n_samples, max_af)})
    # Scanning now gives plain refusals, and spares every later use of the result a scan of its own.
    with Workspace() as workspace, progress("Reading genotypes"):
        table = workspace.checkpoint(table if is_vds else table.drop(ENTRIES))
    if is_vds:
        # Splitting can move a variant. Sorting the carriers, once they are written, spares a second scan.
        table = table.key_by("locus", "alleles")
    return as_matrix(table, list(matrix.col_key), cohort)


def from_files(genotypes: GenotypeSet, max_af: float) -> hl.MatrixTable:
    people = genotypes.people
    chosen, people_left_out = people.chosen(*genotypes.options.sample_lists())
    analysed = np.flatnonzero(chosen)
    ids = {"s": people.ids} | ({"fam_id": people.family_ids} if people.family_ids else {})
    columns = pa.table(ids).take(analysed).append_column("order", [analysed])
    schema = kept_schema(genotypes.whole_alleles)
    with Workspace() as workspace, progress("Reading genotypes"):
        workers = SparkWorkers(workspace)
        require_readers(hl.spark_context(), genotypes.files)
        genotypes.in_hail = as_genome(genotypes.genome.name)
        chunks = chunks_to_keep(genotypes, analysed, max_af, workers.n_cores)
        frame = workspace.cache(workers.rows(partial(to_keep, schema, len(analysed)), chunks, schema))
        check_major_alleles(frame.where("major").count(), frame.count(), may_be_swapped=genotypes.may_be_swapped)

        samples = workspace.from_spark(workspace.share(columns.to_batches(), columns.schema)).key_by("order")
        cohort, n_samples = identify_cohort(samples, ["s"])
        rows = workspace.from_spark(frame)
        carriers = rows.row.select("samples", "dosages", "uncalled_gaps", "call_rate")
        rows = rows.select(
            locus=hl.locus(rows.contig, rows.position, genotypes.genome.name),
            alleles=[rows.ref, rows.alt],
            rsid=hl.or_missing(rows.id != ".", rows.id),
            **{CARRIERS: stamped(carriers, cohort, n_samples, max_af)},
        )
        rows = rows.key_by("locus", "alleles").annotate_globals(
            genotypes_left_out=counts_literal(genotypes.left_out),
            people_left_out=counts_literal(log_left_out("Samples", people_left_out)),
            **{COLUMNS: samples.collect(_localize=False).map(lambda person: person.drop("order"))},
        )
        return as_matrix(workspace.checkpoint(rows), ["s"], cohort)
