"""Null P values: simulated genes, uneven traits, missing calls and real LD."""

import gzip
import math
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, repeat

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse
from scipy.stats import binom

from hail_bayesrvat import ArrayTest
from hail_bayesrvat.data.consequence import CLASSES
from hail_bayesrvat.simulate import Cohort, SimulatedGene

from .designs import (
    NULL_KINDS,
    QUICK_METHODS,
    TRAITS_AT_ONCE,
    UNEVEN_KINDS,
    background,
    null_trait,
    p_values,
    private_gene,
    uneven_trait,
    with_missing_calls,
)
from .report import COLOURS, Outcome, size_ratios

ALPHAS = (0.05, 1e-3, 1e-4, 1e-5)


def _null_tests(kind, mean, covariates, genes, n_tests, random, methods=QUICK_METHODS):
    """`genes(round)` gives the genes for one set of traits."""
    frames, round_ = [], 0
    while (left := n_tests - sum(map(len, frames))) > 0:
        test = ArrayTest({f"y{i}": null_trait(kind, mean, random) for i in range(TRAITS_AT_ONCE)}, covariates)
        frames.append(p_values(test, islice(genes(round_), math.ceil(left / TRAITS_AT_ONCE)), methods))
        round_ += 1
    return pd.concat(frames, ignore_index=True)


def _summarise(name, by_kind, alphas, shown="default"):
    outcome = Outcome()
    figure = outcome.figures[name] = Figure(figsize=(10, 3.3 * -(-len(by_kind) // 3)), layout="constrained")
    for index, (kind, found) in enumerate(by_kind.items()):
        outcome.add_size(kind, found, alphas, shown)
        axes = figure.add_subplot(-(-len(by_kind) // 3), 3, index + 1, title=kind, xlabel="expected -log10 P")
        for method, values in found.items():
            ordered = np.sort(values.dropna())
            rank = np.unique(np.geomspace(1, len(ordered), 300).astype(int))
            axes.plot(
                -np.log10((rank - 0.5) / len(ordered)),
                -np.log10(ordered[rank - 1]),
                lw=1,
                c=COLOURS[method],
                label=method,
            )
        axes.axline((0, 0), slope=1, c="grey", ls=":")
    figure.axes[0].set_ylabel("observed -log10 P")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return outcome


def size(options):
    """A million tests for each kind of trait: 20,000 people of three populations, genes of about 15 variants."""
    with ProcessPoolExecutor(options.cores) as pool:
        by_kind = dict(zip(NULL_KINDS, pool.map(_million, NULL_KINDS, repeat(options)), strict=True))
    outcome = _summarise("size", by_kind, ALPHAS)
    pairs = {kind: size_ratios(found, ALPHAS[:2])[0].map("{:.2f}".format) for kind, found in by_kind.items()}
    outcome.brief = {
        method: {kind: tuple(own.loc[method]) for kind, own in pairs.items()} for method in pairs["normal"].index
    }
    return outcome


def _million(kind, options):
    cohort = Cohort(20_000, mean_variants=15, max_af=0.002, seed=options.seed)
    found = _null_tests(
        kind,
        background(cohort),
        cohort.covariates,
        lambda round_: map(cohort.gene, range(1000 * round_, 1000 * round_ + 1000)),
        1_000_000 * options.share,
        np.random.default_rng([options.seed, NULL_KINDS.index(kind)]),
    )
    print(kind, size_ratios(found, ALPHAS)[0].round(2), sep="\n", file=sys.stderr)
    return found


def size_large(options):
    """Genes of 350 variants among 100,000 people, where many small terms add up."""
    cohort = Cohort(100_000, mean_variants=350, seed=options.seed)
    by_kind = {
        kind: _null_tests(
            *(kind, background(cohort), cohort.covariates, lambda _: map(cohort.gene, range(1000))),
            *(8000 * options.share, np.random.default_rng([options.seed, number])),
        )
        for number, kind in enumerate(("normal", "1:1", "1:100"))
    }
    outcome = _summarise("size_large", by_kind, (0.05, 0.01, 1e-3))
    for kind, found in by_kind.items():
        enough = [(found.default <= alpha).sum() >= binom.ppf(2e-4, len(found), 0.7 * alpha) for alpha in (0.05, 0.01)]
        outcome.criteria[f"{kind}: the default's size is at least 0.7 alpha"] = all(enough)
    return outcome


def size_of_skat_o(options):
    cohort = Cohort(20_000, mean_variants=15, max_af=0.002, seed=options.seed)
    by_kind = {
        kind: _null_tests(
            *(kind, background(cohort), cohort.covariates, lambda _: map(cohort.gene, range(1000))),
            *(20_000 * options.share, np.random.default_rng([options.seed, number]), ["skat_o"]),
        )
        for number, kind in enumerate(("normal", "1:1", "1:100"))
    }
    return _summarise("size_of_skat_o", by_kind, (0.05, 0.01, 1e-3), "skat_o")


def uneven(options):
    """20,000 people, of whom 12% are a group with 1.6 times the SD, or heavier tails, and a third of the variants."""
    random, by_kind = np.random.default_rng(options.seed), {}
    group = random.random(20_000) < 0.12
    for kind in UNEVEN_KINDS:
        frames = []
        for _ in range(max(int(100 * options.share), 1)):
            genes = [private_gene(15, group, random) for _ in range(1000)]
            frames.append(p_values(ArrayTest(*uneven_trait(kind, group, random)), genes))
        by_kind[kind] = pd.concat(frames)
    return _summarise("uneven", by_kind, ALPHAS[:3])


def missing_calls(options):
    """A batch that is no covariate loses 20% of its calls. It holds most of the controls, or has lower values."""
    random, by_kind = np.random.default_rng(options.seed), {}
    batch = np.arange(6000) % 2 == 0
    designs = {
        "normal": lambda: random.normal(size=6000) - 1.5 * batch,
        "zero-inflated": lambda: np.maximum(random.normal(size=6000) - 1.5 * batch, 0),
        "1:1": lambda: random.random(6000) < np.where(batch, 0.02, 0.98),
        "1:20, cases lose calls": lambda: random.random(6000) < np.where(batch, 0.1, 0),
    }
    for kind, trait in designs.items():
        frames = []
        for _ in range(max(int(100 * options.share), 1)):
            # New carriers for every test: traits that follow the batch are much alike.
            genes = [private_gene(40, np.arange(6000) % 3 == 0, random) for _ in range(100)]
            frames.append(
                p_values(ArrayTest(trait()), [with_missing_calls(gene, batch, 0.2, random) for gene in genes])
            )
        by_kind[kind] = pd.concat(frames)
    return _summarise("missing_calls", by_kind, (0.05, 0.01, 1e-3))


def read_1000_genomes(folder, random):
    """The genes' variants up to 1%, with made-up annotations, and each person's population."""
    by_gene = defaultdict(list)
    with gzip.open(folder / "chr22_exonic.vcf.gz", "rt") as lines:
        for fields in (line.rstrip().split("\t") for line in lines if not line.startswith("##")):
            if fields[0] == "#CHROM":
                samples = fields[9:]
            elif 0 < sum(dosage := [call.count("1") for call in fields[9:]]) <= 0.02 * len(samples):
                for name in fields[7].partition("GENES=")[2].split(","):
                    by_gene[name].append(dosage)
    genes = [
        SimulatedGene(
            sparse.csc_array(np.transpose(rows)),
            random.choice(CLASSES, len(rows), p=[0.1, 0.85, 0.05]),
            {"score": random.normal(size=len(rows))},
        )
        for rows in by_gene.values()
    ]
    return genes, pd.read_csv(folder / "populations.txt", sep=r"\s+", index_col=0).super_pop[samples]


def real_ld(options):
    """The real genotypes of 2,504 people in 54 genes, with traits that differ between continents."""
    if options.data is None:
        return None
    random = np.random.default_rng(options.seed)
    genes, population = read_1000_genomes(options.data / "1kg", random)
    covariates = pd.get_dummies(population).to_numpy(float)
    mean = covariates @ np.linspace(-0.4, 0.4, covariates.shape[1])
    by_kind = {
        kind: _null_tests(kind, mean, covariates, lambda _: genes, 40_000 * options.share, random)
        for kind in ("skewed", "1:1", "1:100")
    }
    return _summarise("real_ld", by_kind, ALPHAS[:3])
