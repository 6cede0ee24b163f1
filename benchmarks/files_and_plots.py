"""The readers, the VEP step, the joins, the plots, the report, the simulations and the commands."""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import hail as hl
import numpy as np
import pandas as pd

from hail_bayesrvat import annotate, burden_scores, cli, formats, genebass, plot, report, simulate

from .measure import measured

Step = tuple[str, Callable[[], object]]
_CSQ = "Allele|Consequence|SYMBOL|Gene|CANONICAL|LoF|SIFT|PolyPhen|CADD_PHRED"
_TERMS = np.array(["missense_variant", "synonymous_variant", "stop_gained", "missense_variant", "intron_variant"])


@dataclass(frozen=True)
class Size:
    people: int  # in a phenotype file
    variants: int  # in an annotation file
    vep_variants: int
    tests: int  # in a result table
    genotyped_people: int
    genes: int  # of about 50 variants, in the genotypes


SIZES = {
    "small": Size(500, 1_000, 500, 200, 1_000, 2),
    "usual": Size(50_000, 50_000, 10_000, 20_000, 5_000, 10),
    "ten times": Size(500_000, 500_000, 100_000, 200_000, 5_000, 100),
}


def written(dataset):
    return dataset.checkpoint(hl.utils.new_temp_file())


def sites_frame(count: int) -> pd.DataFrame:
    """Variants on chromosome 1, a hundred to a gene."""
    index = np.arange(count)
    return pd.DataFrame(
        {
            "position": index + 1,
            "variant": [f"1:{number + 1}:A:G" for number in index],
            "gene": [f"ENSG{number // 100:011}" for number in index],
            "consequence": _TERMS[index % len(_TERMS)],
        }
    )


def text_files(size: Size, folder: Path) -> Iterator[Step]:
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(size.people, 10)).round(4)).add_prefix("x").rename_axis("IID")
    people.to_csv(folder / "people.tsv", sep="\t")
    read = {}
    yield "read phenotypes", lambda: read.update(people=formats.read_phenotypes(folder / "people.tsv"))
    yield "read covariates", lambda: formats.read_covariates(folder / "people.tsv")
    columns = hl.utils.range_matrix_table(1, size.people, 1)
    columns = written(columns.key_cols_by(s=hl.str(columns.col_idx)))
    yield "join samples", lambda: annotate.attach_samples(columns, read["people"])[0].count_cols()

    sites = sites_frame(size.variants).drop(columns="position")
    sites.assign(cadd=random.random(len(sites)).round(3)).to_csv(folder / "table", sep="\t", index=False)
    sites.to_csv(folder / "REGENIE", sep=" ", index=False, header=False)
    groups = sites.groupby("gene").agg(" ".join).itertuples()
    (folder / "SAIGE").write_text("".join(f"{gene} var {ids}\n{gene} anno {labels}\n" for gene, ids, labels in groups))
    for kind in ("REGENIE", "SAIGE", "table"):
        yield f"read annotations, {kind}", lambda k=kind: read.update(sites=formats.read_annotations(folder / k))
    rows = hl.utils.range_matrix_table(size.variants, 1, 2)
    rows = written(rows.key_rows_by(locus=hl.locus("1", rows.row_idx + 1, "GRCh37"), alleles=["A", "G"]))
    yield "join annotations", lambda: read.update(joined=annotate.attach(rows, read["sites"]))
    yield "genebass.groups", lambda: written(genebass.groups(read["joined"]))


def vep(size: Size, folder: Path) -> Iterator[Step]:
    lines = [
        "##fileformat=VCFv4.2",
        f'##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: {_CSQ}">',
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO",
    ]
    for site in sites_frame(size.vep_variants).itertuples():
        entry = f"G|{site.consequence}|S{site.gene}|{site.gene}|{{}}||deleterious(0.01)|benign(0.2)|21.5"
        entries = ",".join(entry.format(canonical) for canonical in ("", "YES", "", "", ""))
        lines.append(f"1\t{site.position}\t.\tA\tG\t.\t.\tCSQ={entries}")
    (folder / "vep.vcf").write_text("\n".join(lines) + "\n")
    yield "VEP step", lambda: annotate.from_vcf(folder / "vep.vcf", "GRCh37")


def many_results(template: hl.Table, count: int) -> hl.Table:
    """`count` tests of two traits with the fields of a real result. One in a hundred keeps its details."""
    row = hl.literal(template.filter(template.status == "ok").row_value.take(1)[0], template.row_value.dtype)
    table = hl.utils.range_table(count, 2).key_by()
    index, gene = table.idx, table.idx // 2
    start = hl.locus(hl.str(gene % 22 + 1), gene * 37 % 40_000_000 + 1, "GRCh37")
    strength = -hl.log10(hl.rand_unif(0, 1, seed=0))
    table = table.select(
        gene_id=hl.format("ENSG%011d", gene),
        gene_symbol="G" + hl.str(gene),
        annotation="pLoF",
        phenotype=hl.literal(["a", "b"])[index % 2],
        **row.annotate(
            interval=hl.interval(start, start, includes_end=True),
            neg_log10_p=strength,
            variants=hl.or_missing(strength > 2, row.variants),
        ),
    )
    return written(table.key_by(*genebass.ROW_KEY, "phenotype").annotate_globals(**template.index_globals()))


def results(size: Size, folder: Path, template: hl.Table) -> Iterator[Step]:
    table = many_results(template, size.tests)
    yield "the floor: copying the results", lambda: written(table)
    best = report.top_tests(table, 1)[0]
    for draw in (plot.qq, plot.manhattan, plot.compare):
        yield f"plot.{draw.__name__}", lambda draw=draw: draw(table).to_json()
    for draw in (plot.pips, plot.ais, plot.weights):
        yield f"plot.{draw.__name__}", lambda draw=draw: draw(table, best.gene, best.phenotype).to_json()
    yield "report", lambda: report.render(table)
    yield "results.tsv", lambda: formats.write_results_tsv(table, folder / "results.tsv")
    yield "variants.tsv", lambda: formats.write_variants_tsv(table, folder / "variants.tsv")
    yield "genebass.to_variant_table", lambda: written(genebass.to_variant_table(table))
    yield "genebass.to_all_of_us", lambda: written(genebass.to_all_of_us(table, 0.001))
    published = written(genebass.to_matrix_table(table.select("p_value")))
    yield "Genebass join", lambda: written(genebass.join(published, genebass.to_matrix_table(table)))
    constraint = table.filter(table.phenotype == "a").key_by("gene_symbol").select("gene_id", pLI=0.5)
    yield "constraint join", lambda: written(genebass.annotate_constraint(table, constraint))


def command(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        status = cli.main(list(map(str, arguments)))
    if status:
        raise RuntimeError(errors.getvalue())


def cold_commands(options):
    """Wall seconds of a command that starts Python, and Hail if it needs it."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for arguments in (["--help"], ["demo", "--out", folder]):
            start = time.monotonic()
            subprocess.run([sys.executable, "-m", "hail_bayesrvat.cli", *arguments], capture_output=True, check=True)
            found[arguments[0]] = time.monotonic() - start
    return found


def genotypes(size: Size, folder: Path) -> Iterator[Step]:
    path = str(folder / "genotypes.mt")
    yield "simulate.cohort", lambda: simulate.cohort(size.genotyped_people, size.genes, mean_variants=50).write(path)
    cohort = hl.read_matrix_table(path)
    yield "simulate.trait", lambda: simulate.trait(cohort.GT, gene=cohort.gene_id, causal_genes=["GENE00001"])
    yield "simulate.permute", lambda: simulate.permute(cohort.col.select("age", "pcs"))
    scores = burden_scores(cohort.gene_id, cohort.age, cohort.GT, consequence=cohort.consequence)
    for draw in (plot.burden, plot.trait):
        yield f"plot.{draw.__name__}", lambda draw=draw: draw(scores, "GENE00001").to_json()
    hl.export_vcf(cohort.select_rows(), str(folder / "genotypes.vcf.bgz"))
    hl.export_plink(cohort, str(folder / "genotypes"))
    rows = cohort.rows()
    rows.select("gene_id", "consequence", **rows.scores).export(str(folder / "genes.tsv"))
    people = cohort.cols()
    people.select(a=hl.rand_norm(seed=1), b=hl.rand_bool(0.3, seed=2), age=people.age).export(str(folder / "y.tsv"))
    hl.vds.VariantDataset(*vds_parts(cohort)).write(str(folder / "genotypes.vds"))
    build = ("--reference", cohort.locus.dtype.reference_genome.name)
    for ending in ("vcf.bgz", "bed", "vds", "mt"):
        source = ("--genotypes", folder / f"genotypes.{ending}", *build)
        keep = ("sparsify", *source, "--out", folder / "kept.mt", "--overwrite")
        yield f"sparsify command, .{ending}", lambda keep=keep: command(*keep)
    run = (
        *("run", "--genotypes", folder / "kept.mt", "--annotations", folder / "genes.tsv"),
        *("--phenotypes", folder / "y.tsv", "--covariate-columns", "age", "--out", folder / "run"),
    )
    yield "run command, kept carriers", lambda: command(*run)


def vds_parts(cohort: hl.MatrixTable) -> tuple[hl.MatrixTable, hl.MatrixTable]:
    calls = cohort.select_rows().select_cols()
    variants = calls.filter_entries(calls.GT.is_non_ref())
    variants = variants.select_entries(LGT=variants.GT, LA=[0, 1])
    reference = calls.head(0).key_rows_by("locus").select_rows().select_entries(END=0, LEN=1)
    return reference, variants


def steps(size: Size, folder: Path) -> Iterator[Step]:
    yield from text_files(size, folder)
    yield from vep(size, folder)
    yield from genotypes(size, folder)
    yield from results(size, folder, hl.read_table(str(folder / "run" / "results.ht")))


def files_and_plots(options):
    """Wall seconds of each step, after a round that warms Java up."""
    found = {}
    for name in ("small", *SIZES):
        with tempfile.TemporaryDirectory() as folder:
            for step, work in steps(SIZES[name], Path(folder)):
                with measured() as cost:
                    work()
                found.setdefault(step, {})[name] = cost.wall
    return found
