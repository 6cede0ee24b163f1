"""Power at the exome-wide threshold, where BayesRVAT's model holds and where it does not."""

from itertools import count

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hail_bayesrvat import ArrayTest
from hail_bayesrvat.data.scores import ScoreScale
from hail_bayesrvat.simulate import Cohort, SimulatedGene

from .designs import QUICK_METHODS, background, cases, p_values
from .report import COLOURS, Outcome

THRESHOLD = 2.5e-6
BASELINES = ("plof", "acat_conseq", "acat_multi")
_GENES_A_TRAIT = 50


def exome_scaling(cohort):
    """Scores are scaled over many genes, as in a scan."""
    genes = [cohort.gene(10**6 + number) for number in range(100)]
    return {
        name: ScoreScale.fit(name, np.concatenate([gene.scores[name] for gene in genes]), rescale=True)
        for name in genes[0].scores
    }


def paper_effects(n_acting):
    """The paper's model, with the weights drawn from its prior. Scores beyond `n_acting` do nothing."""

    def burden(gene, scaled, random):
        load = np.where(
            gene.consequence == "pLoF", random.normal(8, 1), random.normal(2, 2) * (gene.consequence == "missense")
        )
        acting = random.permutation(len(scaled))[:n_acting]
        return gene.burden(load + np.logaddexp(0, 2 * random.normal(size=n_acting)) / 2 @ scaled[acting])

    return burden


def _power(cohort, architecture, explained, methods, options):
    random, scaling, found = np.random.default_rng(options.seed), exome_scaling(cohort), []
    numbers = count()
    for _ in range(max(int(20 * options.share), 1)):
        # Unlinked genes share a trait, which saves fitting it. Together they take under 5% of its variance.
        genes, signal = [], np.zeros(cohort.n_samples)
        while len(genes) < _GENES_A_TRAIT:
            gene = cohort.gene(next(numbers))
            scaled = np.array([scale.apply(gene.scores[name])[0] for name, scale in scaling.items()])
            if (burden := architecture(gene, scaled, random)).any():
                genes.append(gene)
                signal += burden / burden.std() * np.sqrt(explained)
        y = signal + random.normal(size=len(signal)) * np.sqrt(1 - explained * (len(genes) - 1)) + background(cohort)
        found.append(
            p_values(ArrayTest(y, cohort.covariates, rank_normalize=False), genes, methods, score_scaling=scaling)
        )
    return (pd.concat(found) < THRESHOLD).mean() * 100


def paper_power(options):
    """The paper's figure 2b, and power against sample size and variance explained. 1,000 replicates a point."""

    def power(n_acting=5, n_samples=100_000, explained=3e-4):
        cohort = Cohort(n_samples, mean_variants=200, n_scores=21, seed=options.seed)
        return _power(cohort, paper_effects(n_acting), explained, ("bayesrvat", *BASELINES), options)

    acting = {number: power(n_acting=number) for number in (0, 1, 2, 5, 10, 15)}
    sweeps = {
        "scores that act": acting,
        "people": {50_000: power(n_samples=50_000), 100_000: acting[5], 150_000: power(n_samples=150_000)},
        "variance explained (%)": {0.02: power(explained=2e-4), 0.03: acting[5], 0.04: power(explained=4e-4)},
    }
    outcome = Outcome(figures={"power": (figure := Figure(figsize=(10, 3), layout="constrained"))})
    for axes, (title, sweep) in zip(figure.subplots(1, 3, sharey=True), sweeps.items(), strict=True):
        table = outcome.tables[f"power (%) by {title}"] = pd.DataFrame(sweep).T
        for method, values in table.items():
            axes.plot(values, "o-", c=COLOURS[method], label=method)
        axes.set(xlabel=title, xticks=table.index, ylim=(0, 100))
        outcome.criteria[f"BayesRVAT beats its baselines, by {title}"] = (
            table.bayesrvat > table[list(BASELINES)].max(axis=1)
        ).all()
    figure.axes[0].set_ylabel("power (%) at 2.5e-6")
    figure.axes[0].legend(frameon=False, fontsize="small")
    return outcome


def _additive(effects):
    return lambda gene, scaled, random: gene.genotypes @ effects(gene.consequence, random)


def _some(kind, random, share):
    return random.random(len(kind)) < share


ARCHITECTURES = {
    "the paper's model": (paper_effects(5), 3e-4),
    "useless annotations": (_additive(lambda kind, random: 1.0 * _some(kind, random, 0.3)), 9e-4),
    "missense above pLoF": (_additive(lambda kind, random: np.where(kind == "missense", 1, 0.3)), 3.5e-4),
    "mixed signs": (_additive(lambda kind, random: random.choice([-1, 1], len(kind)) * _some(kind, random, 0.3)), 9e-4),
    "three causal variants": (_additive(lambda kind, random: 1.0 * (random.permutation(len(kind)) < 3)), 5e-4),
}


def other_architectures(options):
    cohort = Cohort(100_000, mean_variants=200, n_scores=8, seed=options.seed)
    table = pd.DataFrame(
        {name: _power(cohort, *design, QUICK_METHODS, options) for name, design in ARCHITECTURES.items()}
    ).T
    table["gap"] = table[list(QUICK_METHODS)].max(axis=1) - table.default
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    table.drop(columns="gap").plot.bar(
        ax=figure.subplots(), color=COLOURS, rot=0, ylabel="power (%) at 2.5e-6", legend=False
    )
    figure.legend(loc="outside right center", frameon=False)
    criteria = {f"{name}: the default is within 3 points of the best": gap <= 3 for name, gap in table.gap.items()}
    brief = {
        name: {"default": row.default, "Best single method": f"{row[best]:.1f} `{best}`"}
        for (name, row), best in zip(table.iterrows(), table[list(QUICK_METHODS)].idxmax(axis=1), strict=True)
    }
    return Outcome({"power (%)": table}, criteria, {"architectures": figure}, brief)


def case_control(options):
    """The design of the BF-SBDMCMC paper: about 1,658 cases and 1,492 controls, and 50 variants up to 1%."""
    cohort, random = Cohort(3150, n_scores=1, max_af=0.01, seed=options.seed), np.random.default_rng(options.seed)

    # The number of causal variants, their log odds ratio, and how many sds higher their annotation is.
    designs = {
        "five causal variants": (5, 2.2, 2),
        "the same, useless annotation": (5, 2.2, 0),
        "every variant acts": (50, 0.7, 0),
        "null": (0, 0, 0),
    }
    found = {}
    for name, (n_causal, effect, shift) in designs.items():
        rows = []
        for gene in (cohort.gene(number, 50) for number in range(max(int(500 * options.share), 1))):
            # Only a variant with some carriers can show an effect.
            chance = np.minimum(gene.genotypes.sum(axis=0), 10) ** 2
            causal = np.isin(np.arange(50), random.choice(50, n_causal, replace=False, p=chance / chance.sum()))
            gene = SimulatedGene(gene.genotypes, None, {"score": random.normal(size=50) + shift * causal})
            y = cases(background(cohort) + gene.genotypes @ (effect * causal), 1658 / 3150, random)
            test = ArrayTest(y, cohort.covariates)
            plain = test.test(gene.genotypes, methods="bf", details_below=0).p_value.iloc[0]
            rows.append(p_values(test, gene, ("bf", "burden", "skat")).assign(bf_without_annotations=plain))
        found[name] = pd.concat(rows)
    null = found.pop("null")
    power = pd.DataFrame({name: (values < THRESHOLD).mean() * 100 for name, values in found.items()}).T
    # P values are uniform under the null, so a gene's rank among 20,000 null genes is 1 + 20,000 P.
    ranking = pd.DataFrame({name: 1 + 20_000 * values.median() for name, values in found.items()}).T
    own, rank = power.iloc[0], ranking.iloc[0]
    criteria = {
        "bf beats burden and SKAT in power": own.bf > max(own.burden, own.skat),
        "bf beats burden and SKAT in ranking": rank.bf < min(rank.burden, rank.skat),
        "annotation helps": own.bf > own.bf_without_annotations,
    }
    tables = {
        "power (%)": power.round(1),
        "median rank among 20,000 genes": ranking.round(1),
        "null share under 0.05": (null < 0.05).mean().to_frame().T,
    }
    return Outcome(tables, criteria)
