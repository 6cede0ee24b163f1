"""Against REGENIE, on the same files. Needs plink2 and 2 GB of disk."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from hail_bayesrvat.simulate import Cohort

N_SAMPLES, N_COVARIATES, N_VARIANTS, N_GENES = 100_000, 24, 250, 220
MASKS = {"M1": "pLoF", "M2": "pLoF,missense", "M3": "pLoF,missense,other"}
# The two gene counts of a slope. REGENIE is slow, and our start-up would hide the cost of a few genes.
REGENIE_GENES = (2, 17)
OUR_GENES = {"bed": (20, N_GENES), "pgen": (20, N_GENES), "bgen": (20, 60)}
FLAGS = "--step 2 --ignore-pred --threads 1 --aaf-bins 0.001 --minMAC 1 --vc-tests skato,acato-full --rgc-gene-p"


def write_cohort(folder, seed, n_genes=N_GENES, n_bgen_genes=OUR_GENES["bgen"][1]):
    """Writes g.bed, g.pgen, g.bgen, phenotypes, covariates and masks. Returns the variants, for `write_genes`."""
    cohort = Cohort(N_SAMPLES, N_VARIANTS, n_pcs=N_COVARIATES - 2, seed=seed)
    ids = pd.DataFrame(dict.fromkeys(("FID", "IID"), [f"s{i}" for i in range(N_SAMPLES)]))
    covariates = pd.DataFrame(cohort.covariates).add_prefix("c")
    trait = 0.02 * covariates.c0 + np.random.default_rng(seed).normal(size=N_SAMPLES)
    write_table(folder / "phenotypes", ids.assign(y=trait), header=True)
    write_table(folder / "covariates", ids.join(covariates), header=True)
    write_table(folder / "g.fam", ids.assign(father=0, mother=0, sex=0, trait=-9))
    write_table(folder / "masks", pd.DataFrame(MASKS.items()))

    genes = []
    with open(folder / "g.bed", "wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for number in range(n_genes):
            gene = cohort.gene(number, N_VARIANTS)
            bed.write(bed_rows(gene.genotypes.tocoo()))
            position = 1 + 10_000 * number + np.arange(N_VARIANTS)
            genes.append(pd.DataFrame({"gene": f"G{number:04}", "position": position, "category": gene.consequence}))
    variants = pd.concat(genes).assign(contig=1, cm=0, alt="G", ref="A")
    variants["id"] = "1:" + variants.position.astype(str) + ":A:G"
    write_table(folder / "g.bim", variants[["contig", "id", "cm", "position", "alt", "ref"]])

    plink2 = ("plink2", "--bfile", folder / "g", "--out", folder / "g", "--threads", 1, "--memory", 2000)
    cpu_seconds(*plink2, "--make-pgen")
    # As UK Biobank's: 8 bits, zlib and REF first.
    region = ("--chr", 1, "--to-bp", 10_000 * n_bgen_genes)
    cpu_seconds(*plink2, *region, "--export", "bgen-1.2", "bits=8", "ref-first")
    return variants


def bed_rows(genotypes):
    """From sparse (samples, variants) ALT counts. Two bits are 11 for none, 10 for one and 00 for two."""
    rows = np.full((genotypes.shape[1], (genotypes.shape[0] + 3) // 4), 255, np.uint8)
    rows[:, -1] >>= 2 * (-genotypes.shape[0] % 4)
    cleared = np.where(genotypes.data == 2, 3, 1) << 2 * (genotypes.row % 4)
    np.bitwise_xor.at(rows, (genotypes.col, genotypes.row // 4), cleared.astype(np.uint8))
    return rows


def write_genes(folder, variants, n_genes):
    """REGENIE's annotations and set list, for the first genes."""
    variants = variants[: n_genes * N_VARIANTS]
    write_table(folder / "annotations", variants[["id", "gene", "category"]])
    sets = variants.groupby("gene", as_index=False).agg({"contig": "first", "position": "first", "id": ",".join})
    write_table(folder / "sets", sets)


def write_table(path, table, header=False):
    table.to_csv(path, sep="\t", index=False, header=header, float_format="%.6g")


def cpu_seconds(*command, one_core=True):
    """Of a command and its children."""
    core = {max(os.sched_getaffinity(0))} if one_core else os.sched_getaffinity(0)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, preexec_fn=lambda: os.sched_setaffinity(0, core)
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def time_regenie(binary, folder, variants, kind, n_genes):
    write_genes(folder, variants, n_genes)
    bgen = ("--bgen", folder / "g.bgen", "--sample", folder / "g.sample", "--ref-first")
    seconds = cpu_seconds(
        *(binary, *FLAGS.split(), *(bgen if kind == "bgen" else (f"--{kind}", folder / "g"))),
        *("--phenoFile", folder / "phenotypes", "--covarFile", folder / "covariates", "--mask-def", folder / "masks"),
        *("--anno-file", folder / "annotations", "--set-list", folder / "sets", "--out", folder / "regenie"),
    )
    results = pd.read_csv(folder / "regenie_y.regenie", sep=" ", comment="#")
    check_tested("REGENIE", results.ID[results.TEST == "GENE_P"], n_genes)
    return seconds


def time_ours(folder, variants, kind, n_genes):
    write_genes(folder, variants, n_genes)
    seconds = cpu_seconds(
        *(sys.executable, "-m", "hail_bayesrvat.cli", "run", "--cores", 1, "--out", folder / "ours", "--overwrite"),
        *("--genotypes", folder / f"g.{kind}", *(["--ref-first"] if kind == "bgen" else [])),
        *("--phenotypes", folder / "phenotypes", "--covariates", folder / "covariates", "--masks", folder / "masks"),
        *("--annotations", folder / "annotations", "--set-list", folder / "sets"),
    )
    results = pd.read_csv(folder / "ours" / "results.tsv", sep="\t")
    check_tested("hail-bayesrvat", results.gene_id[results.p_value.notna()], n_genes)
    return seconds


def check_tested(program, genes, n_genes):
    if genes.nunique() != n_genes:
        raise RuntimeError(f"{program} tested {genes.nunique()} of {n_genes} genes")


def compared(theirs, ours):
    return {"REGENIE": theirs, "ours": ours, "ratio": theirs / ours}


def slope(seconds):
    (few, short), (many, long) = seconds.items()
    return (long - short) / (many - few)


def regenie(options):
    """CPU seconds on one core, for 100,000 people, 24 covariates, genes of 250 variants and three masks."""
    if options.regenie is None:
        return {"skipped": "give --regenie"}
    found, ours = {}, {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        variants = write_cohort(folder, options.seed)
        for kind, counts in OUR_GENES.items():
            ours[kind] = {n: time_ours(folder, variants, kind, n) for n in counts}
            theirs = {n: time_regenie(options.regenie, folder, variants, kind, n) for n in REGENIE_GENES}
            found[f"a further gene, .{kind}"] = compared(slope(theirs), slope(ours[kind]))
        whole = time_regenie(options.regenie, folder, variants, "bed", N_GENES)
        found[f"the whole command on {N_GENES} genes, .bed"] = compared(whole, ours["bed"][N_GENES])
    return found
