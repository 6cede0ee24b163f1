"""The commands: files in, one call to the library, files out. Hail is imported only where it is needed."""

import os
from argparse import Namespace
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial

from ..data.frequency import check_max_af
from ..engine.pool import Pool
from ..formats.genotypes import GenotypeSet
from ..formats.kinship import write_kinship
from ..formats.small_counts import check_min_count
from ..formats.staging import clear_killed_runs, exists, refuse_unusable_path, staged
from ..formats.text import first_lines, is_folder
from ..meta.summaries import Cohort, new_folder
from ..meta.summarizing import cohort_name
from . import inputs, outputs
from .from_files import FileRun
from .kinship import in_files
from .meta import analyse
from .notes import taking_notes


def run(options: Namespace) -> None:
    _check(options)
    inputs.check_test_options(options)
    _publish(options, partial(_from_genotypes, options))


def summarize(options: Namespace) -> None:
    check_max_af(options.max_af)
    inputs.analysis(options, has_consequence=True)
    name = cohort_name(options.cohort, out := options.out.rstrip("/"))
    with taking_notes(), new_folder(out, overwrite=options.overwrite) as staging, ExitStack() as stack:
        _from_genotypes(options, stack, outputs.SummaryFolder(staging, name))
    cohort = Cohort.read(out)
    print(f"{out} has the summaries of {name}: {cohort.n_samples:,} people and {len(cohort.genes):,} genes.")


def meta(options: Namespace) -> None:
    _check(options)
    inputs.check_test_options(options)
    _publish(
        options, lambda stack, out: analyse(options, stack.enter_context(Pool(options.cores, options.tmp_dir)), out)
    )


def _from_genotypes(options: Namespace, stack: ExitStack, folder: outputs.Folder | outputs.SummaryFolder) -> None:
    genotypes = inputs.open_files(options, "--condition-on", options.condition_on)
    # The pool's processes start while the text files are read.
    pool = _pool(options, genotypes)
    if pool is not None:
        stack.enter_context(pool)
    if options.loco:
        first_lines(options.loco)
    people, annotations = inputs.read_people(options), inputs.read_annotation_file(options)
    if genotypes is not None and pool is not None and annotations is not None:
        FileRun.of(options, genotypes, annotations, *people, pool.n_cores).write(pool, folder)
    else:
        from . import with_hail

        with_hail.run(stack, options, genotypes, annotations, people, pool, folder)


def _pool(options: Namespace, genotypes: GenotypeSet | None) -> Pool | None:
    """None where the work is Spark's. A job that spark-submit started has a cluster waiting for it."""
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ and not options.cores
    return None if genotypes is None or options.spark or submitted else Pool(options.cores, options.tmp_dir)


def demo(options: Namespace) -> None:
    _check(options)
    from . import simulated

    _publish(options, partial(simulated.run, options), simulated.PLANTED)


def _check(options: Namespace) -> None:
    check_min_count(options.min_count)
    options.out = options.out.rstrip("/")
    outputs.check_folder(options.out, options.overwrite)


def _publish(
    options: Namespace, test: Callable[[ExitStack, outputs.Folder], None], planted: Collection[tuple[str, str]] = ()
) -> None:
    with taking_notes() as notes, staged(options.out, outputs.NAMES) as staging:
        folder = outputs.Folder(staging, notes, options.min_count)
        # The workers stop first, so that nothing writes into the staging folder while it is cleaned up.
        with ExitStack() as stack:
            test(stack, folder)
        top = folder.finish(options)
    outputs.print_top(top, options.out, planted)


def _new_output(options: Namespace) -> tuple[str, str, str]:
    """`--out`, its folder and its name."""
    check_max_af(options.max_af)
    out = options.out.rstrip("/")
    refuse_unusable_path(out)
    folder, slash, name = out.rpartition("/")
    clear_killed_runs(folder := folder or slash or ".")
    if exists(out) and not options.overwrite:
        raise ValueError(f"{out} exists already. Choose another --out, or replace it with --overwrite")
    return out, folder, name


def sparsify(options: Namespace) -> None:
    out, folder, name = _new_output(options)
    with taking_notes():
        genotypes = inputs.open_files(options, "--always-keep", options.always_keep)
        from . import with_hail

        with staged(folder, [name]) as staging:
            n_variants, n_samples = with_hail.sparsify(options, genotypes, out, f"{staging}/{name}")
    print(f"{out} has {n_variants:,} variants and {n_samples:,} people, with the carriers up to AF {options.max_af}.")


def kinship(options: Namespace) -> None:
    out, folder, name = _new_output(options)
    if exists(out) and (is_folder(out) or not first_lines(out, 1)[0][1].endswith("IID2\tKINSHIP")):
        raise ValueError(f"{out} is not from this command, so --overwrite does not replace it")
    with taking_notes(), staged(folder, [name]) as staging:
        genotypes = inputs.open_files(options, "", ())
        if genotypes is not None and (pool := _pool(options, genotypes)) is not None:
            with pool:
                matrix, family_ids, ids = in_files(options, genotypes, pool)
        else:
            from . import with_hail

            matrix, family_ids, ids = with_hail.relatives(options, genotypes)
        write_kinship(f"{staging}/{name}", matrix, family_ids, ids)
    print(f"{out} has {matrix.nnz // 2:,} pairs of relatives, among {matrix.shape[0]:,} people.")
