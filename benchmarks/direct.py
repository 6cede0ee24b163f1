"""The command on genotype files: a whole exome, and the cost of details and of missing calls."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pgenlib

from hail_bayesrvat.simulate import Cohort

from .measure import measured
from .regenie import N_COVARIATES, N_VARIANTS, cpu_seconds, write_table

N_GENES, _GENES_A_CHROMOSOME = 19_000, 864


def _among_siblings(people, copies, n_siblings, random):
    """The first people are siblings, in pairs. Half of their alleles are those of the pair's first."""
    shared = (people < n_siblings) & (random.random(len(people)) < 0.5)
    given, kept = shared & (people % 2 == 0), ~shared | (people % 2 == 0)
    return np.append(people[kept], people[given] + 1), np.append(copies[kept], copies[given])


def write_study(folder, n_samples, n_genes, n_traits, missing=0.0, seed=0, n_siblings=0):
    """g.pgen, phenotypes and covariates. Every other trait is binary. Returns the variants' annotations."""
    cohort, random = Cohort(n_samples, N_VARIANTS, n_pcs=N_COVARIATES - 2, seed=seed), np.random.default_rng(seed)
    ids = pd.DataFrame({"IID": [f"s{i}" for i in range(n_samples)]})
    values = random.normal(size=(n_traits, n_samples))
    values[:, 1:n_siblings:2] = 0.25 * values[:, :n_siblings:2] + np.sqrt(15 / 16) * values[:, 1:n_siblings:2]
    traits = {f"y{i}": (y > 1.645) * 1 if i % 2 else y for i, y in enumerate(values)}
    write_table(folder / "phenotypes", ids.assign(**traits), header=True)
    write_table(folder / "covariates", ids.join(pd.DataFrame(cohort.covariates).add_prefix("c")), header=True)
    write_table(folder / "g.psam", ids.rename(columns={"IID": "#IID"}), header=True)

    genes, calls = [], np.zeros(n_samples, np.int8)
    with pgenlib.PgenWriter(bytes(folder / "g.pgen"), n_samples, n_genes * N_VARIANTS) as writer:
        for number in range(n_genes):
            gene = cohort.gene(number, N_VARIANTS)
            starts, samples, copies = gene.genotypes.indptr, gene.genotypes.indices, gene.genotypes.data
            for own in map(slice, starts[:-1], starts[1:]):
                uncalled = random.integers(n_samples, size=round(-np.log1p(-missing) * n_samples)) if missing else []
                people, counts = _among_siblings(samples[own], copies[own], n_siblings, random)
                calls[uncalled], calls[people] = -9, counts
                writer.append_biallelic(calls)
                calls[uncalled], calls[people] = 0, 0
            genes.append(pd.DataFrame({"gene": f"G{number:05}", "consequence": gene.consequence, **gene.scores}))
    variants = pd.concat(genes, ignore_index=True)
    gene, within = np.divmod(variants.index, N_VARIANTS)
    contig, place = np.divmod(gene, _GENES_A_CHROMOSOME)
    sites = pd.DataFrame({"#CHROM": 1 + contig, "POS": 1 + 50_000 * place + within, "ID": ".", "REF": "A", "ALT": "G"})
    write_table(folder / "g.pvar", sites, header=True)
    return variants.assign(variant=sites["#CHROM"].astype(str) + ":" + sites.POS.astype(str) + ":A:G")


def run(folder, variants, n_genes, *options, cores=1):
    """The cost of the command and its workers. The CPU time of workers cannot be had, so it is given for one core."""
    write_table(folder / "genes.tsv", variants[: n_genes * N_VARIANTS], header=True)
    command = [
        *(sys.executable, "-m", "hail_bayesrvat.cli", "run", "--cores", cores, "--out", folder / "out", "--overwrite"),
        *("--genotypes", folder / "g.pgen", "--annotations", folder / "genes.tsv", *options),
        *("--phenotypes", folder / "phenotypes", "--covariates", folder / "covariates"),
    ]
    with measured(watch_memory=True) as cost:
        seconds = cpu_seconds(*command, one_core=False)
    written = sum(path.stat().st_size for path in (folder / "out").iterdir()) / 1e6
    time = {"CPU s": seconds} if cores == 1 else {"Wall s": cost.wall}
    return {**time, "Peak GB": cost.others, "Output MB": written}


def whole_exome(options):
    """PGEN files of 500,000 people, 30% of them with a sibling; 24 covariates, 10 quantitative and 10 binary traits."""
    few = ("--details-below", "1e-4")
    with tempfile.TemporaryDirectory() as name:
        variants = write_study(folder := Path(name), 500_000, N_GENES, 20, seed=options.seed, n_siblings=150_000)
        return {
            "200 genes": run(folder, variants, 200, cores=options.cores),
            f"{N_GENES:,} genes, `{' '.join(few)}`": run(folder, variants, N_GENES, *few, cores=options.cores),
        }


def missing_in_files(options):
    """CPU ms of one more gene from PGEN, at 100,000 people, by the share of calls that are missing."""
    found, few, many = {}, 10, 130
    for share in (0, 0.01, 0.1):
        with tempfile.TemporaryDirectory() as name:
            variants = write_study(Path(name), 100_000, many, 1, share, options.seed)
            short, long = (run(Path(name), variants, n) for n in (few, many))
        found[f"{share:.0%}"] = {"ms": 1000 * (long["CPU s"] - short["CPU s"]) / (many - few), "GB": long["Peak GB"]}
    return found
