"""Time to event, recessive tests and interactions."""

import numpy as np
import pandas as pd
from scipy.special import expit

from hail_bayesrvat import ArrayTest, TimeToEvent
from hail_bayesrvat.methods import DEFAULT_METHODS
from hail_bayesrvat.simulate import Cohort

from .designs import background, cases, p_values, results_of
from .power import THRESHOLD
from .report import Outcome

_ALPHAS = (0.05, 0.01, 1e-3, 1e-4)
_TRAITS = 64


def follow_up(log_hazard, share, random, *, years=False):
    """Entry is at 40 to 70, follow-up varies a hundredfold, and the hazard rises with age. `years` ties the times."""
    entry = random.uniform(40, 70, len(log_hazard))
    end, wait = entry + 20 * 100 ** -random.random(len(entry)), random.exponential(size=len(entry)) / np.exp(log_hazard)
    rate = 1 / np.quantile(wait / (end**4 - entry**4), share)
    onset = (entry**4 + wait * rate) ** 0.25
    time = np.minimum(onset, end)
    return TimeToEvent(np.ceil(time) if years else time, onset < end, np.floor(entry) if years else entry)


def time_to_event(options):
    """20,000 people, and genes of about 15 variants for size. For power, pLoF variants act, in ten genes at a time."""
    cohort, random = (
        Cohort(20_000, mean_variants=15, max_af=0.002, seed=options.seed),
        np.random.default_rng(options.seed),
    )
    outcome, genes = Outcome(), [cohort.gene(number) for number in range(max(int(1600 * options.share), 1))]
    methods = (*DEFAULT_METHODS, "plof", "burden", "skat", "acat_v")
    # A frailty that no covariate shows makes the hazards not proportional.
    for share, frailty in ((0.01, 0), (0.2, 0), (0.4, 2)):
        y = {
            f"y{i}": follow_up(
                background(cohort) + frailty * random.normal(size=cohort.n_samples), share, random, years=i % 4 == 0
            )
            for i in range(_TRAITS)
        }
        found = p_values(ArrayTest(y, cohort.covariates), genes, methods)
        outcome.add_size(f"{share:.0%} have the event, frailty {frailty}", found, _ALPHAS)

    larger, found = (cohort.gene(number, 200) for number in range(10**6)), {"time to event": [], "binary": []}
    for _ in range(max(int(60 * options.share), 1)):
        genes, effects = [], 0
        while len(genes) < 10:
            gene = next(larger)
            if (burden := gene.genotypes @ (gene.consequence == "pLoF")).sum() >= 40:
                genes.append(gene)
                effects += burden * np.log1p(7.5 / np.sqrt(0.2 * burden.sum()))
        y = follow_up(background(cohort) + effects, 0.2, random)
        # The binary trait is given what is known of the follow-up beforehand.
        tests = ArrayTest(y, cohort.covariates), ArrayTest(y.event, np.column_stack([cohort.covariates, y.entry]))
        for rows, test in zip(found.values(), tests, strict=True):
            rows.append(p_values(test, genes, DEFAULT_METHODS))
    power = pd.DataFrame({name: 100 * (pd.concat(rows) < THRESHOLD).mean() for name, rows in found.items()}).T
    outcome.tables["power (%)"] = power.round(1)
    outcome.criteria["more power than the binary trait"] = power.default.iloc[0] > power.default.iloc[1]
    return outcome


def recessive(options):
    """Variants up to 3% among 20,000 people, so that a gene has some tens of people with both copies hit."""
    cohort, random = (
        Cohort(20_000, mean_variants=100, max_af=0.03, seed=options.seed),
        np.random.default_rng(options.seed),
    )
    outcome, genes = Outcome(), [cohort.gene(number) for number in range(max(int(800 * options.share), 1))]
    for kind, trait in (
        ("quantitative", lambda mean: mean + random.normal(size=len(mean))),
        ("1:20", lambda mean: cases(mean, 0.05, random)),
    ):
        test = ArrayTest({f"y{i}": trait(background(cohort)) for i in range(_TRAITS)}, cohort.covariates)
        outcome.add_size(kind, p_values(test, genes, (*DEFAULT_METHODS, "burden"), inheritance="recessive"), _ALPHAS)
    return outcome


INTERACTION_KINDS = ("normal", "skewed", "detection limit", "1:10", "time to event")


def without_interaction(kind, effects, modifier, random):
    """A trait on which `effects` act alike in everyone. The modifier moves its mean, and doubles a quantity's SD."""
    standard = (modifier - modifier.mean()) / modifier.std()
    if kind == "1:10":
        return cases(0.4 * standard + effects, 1 / 11, random)
    if kind == "time to event":
        return follow_up(0.4 * standard + effects, 0.1, random)
    noise = (random.gamma(4, size=len(effects)) - 4) / 2 if kind == "skewed" else random.normal(size=len(effects))
    y = 0.3 * standard + effects + noise * 2 ** expit(3 * standard)
    return np.maximum(y, np.quantile(y, 0.2)) if kind == "detection limit" else y


def interaction_p_values(kind, modifier, genes, random):
    """Every gene has a main effect, from its pLoF variants and a third of the rest."""
    effects = sum(
        gene.genotypes
        @ (
            random.choice([-1, 1])
            * 0.9
            * ((gene.consequence == "pLoF") | (random.random(len(gene.consequence)) < 1 / 3))
        )
        for gene in genes
    )
    test = ArrayTest(without_interaction(kind, effects, modifier, random), interaction=modifier)
    return results_of(test, genes, methods="burden", details_below=0)[["interaction.p_value", "burden.p_value"]]


def interactions(options):
    """30,000 people, and 20 acting genes of about 60 variants on each trait."""
    cohort, random = (
        Cohort(30_000, mean_variants=60, max_af=0.002, seed=options.seed),
        np.random.default_rng(options.seed),
    )
    genes, outcome, main = [cohort.gene(number) for number in range(400)], Outcome(), {}
    for kind in INTERACTION_KINDS:
        for name, modifier in (("sex", cohort.people["sex"] * 1.0), ("age", cohort.people["age"])):
            chosen = (
                [genes[i] for i in random.choice(len(genes), 20, replace=False)]
                for _ in range(max(int(500 * options.share), 1))
            )
            rows = pd.concat([interaction_p_values(kind, modifier, own, random) for own in chosen], ignore_index=True)
            outcome.add_size(f"{kind}, by {name}", rows.iloc[:, :1], (0.05, 0.01, 1e-3), "interaction.p_value")
            main[f"{kind}, by {name}"] = (rows.iloc[:, 1] < 1e-3).mean()
    outcome.tables["share with a main effect at P < 0.001"] = pd.Series(main).round(2)
    return outcome
