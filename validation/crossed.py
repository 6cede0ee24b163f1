"""Features crossed with one another, through the commands and on the second simulator's files.

Every option that can move a P value has its default. Each crossing has many null traits, and some on which the pLoF
alleles of the first gene act.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from hail_bayesrvat.formats.results import ResultFile
from hail_bayesrvat.methods import DEFAULT_METHODS

from .genealogy import People, write_exome
from .meta import command
from .report import Outcome, size_ratios

ALPHAS = (0.05, 1e-3)
_AUTOSOMES = [str(number) for number in range(1, 23)]
_N_TRAITS, _N_PLANTED, _PLANTED_VARIANTS = 48, 4, 400
_SHIFT, _LOG_HAZARD_RATIO = -0.6, 0.5
_METHODS = {"p_value": "default"} | {f"{name}.p_value": name for name in DEFAULT_METHODS}
_EFFECT = "bayesrvat.lof_effect"
_FORMS = {
    "normal": lambda z: z,
    "skewed": np.exp,
    "five levels": lambda z: 10 + np.digitize(z, [-1, 0, 0.7, 1.6]),
    "detection limit": lambda z: np.maximum(z, -0.3),
    "zero-inflated": lambda z: np.where(z > 1, np.exp(z), 0),
    "count": lambda z: np.floor(np.exp(z)),
    "1:10": lambda z: 1 * (z > 1.335),
}


class Exome:
    """Files in `folder`, for each cohort of `member`."""

    def __init__(self, folder, people, random, n_genes, contigs=_AUTOSOMES, member=None, loses_calls=None):
        self.folder, self.people, self.random = folder, people, random
        self.member = np.zeros(len(people), int) if member is None else member
        self.stems = [folder / f"cohort{each}" for each in np.unique(self.member)]
        sizes = [_PLANTED_VARIANTS, *random.integers(10, 120, n_genes - 1)]
        variants, self.burden = write_exome(self.stems, people, self.member, sizes, contigs, random, loses_calls)
        variants.to_csv(folder / "genes.csv", index=False)

    def liability(self, shift=0):
        """Of unit variance in each cohort. Its heritability is 0.6, given the covariates and `shift`."""
        people, random = self.people, self.random
        values = np.sqrt(0.6) * people.polygenic(random) + np.sqrt(0.4) * random.normal(size=len(people))
        values += shift + people.covariates @ [0.3, 0.02, 0.5, -0.4]
        return values.groupby(self.member).transform(lambda own: (own - own.mean()) / own.std()).to_numpy()

    def traits(self, kinds, count, shift=0):
        return {
            f"{kinds[i % len(kinds)]}_{i}": _FORMS[kinds[i % len(kinds)]](self.liability(shift)) for i in range(count)
        }

    def planted(self, kind, shift=0):
        """As `traits`."""
        return {f"planted_{i}": _FORMS[kind](self.liability(shift) + _SHIFT * self.burden) for i in range(_N_PLANTED)}

    def results(self, traits, *options):
        """Of `run`, or with several cohorts of `summarize` and `meta`."""
        folder, ids = self.folder, pd.Index([f"s{i}" for i in range(len(self.people))], name="IID")
        pd.DataFrame(traits, ids).to_csv(folder / "traits.csv", float_format="%.6g")
        self.people.covariates.set_index(ids).to_csv(folder / "covariates.csv")
        files = ["--annotations", folder / "genes.csv", "--phenotypes", folder / "traits.csv"]
        files += ["--covariates", folder / "covariates.csv", "--overwrite", *options]
        last = "--details-below", 1e-4, "--out", folder / "out"
        if len(self.stems) == 1:
            command("run", "--genotypes", self.stems[0].with_suffix(".pgen"), *files, *last)
        else:
            for stem in self.stems:
                command("summarize", "--genotypes", stem.with_suffix(".pgen"), *files, "--out", stem)
            command("meta", "--summaries", *self.stems, "--overwrite", *last)
        found = ResultFile(str(folder / "out" / "results.parquet"))
        rows = found.read(["gene_id", "phenotype", "status", _EFFECT, *_METHODS]).to_pandas().rename(columns=_METHODS)
        if rows.status.str.startswith("failed").any():
            raise RuntimeError(set(rows.status))
        return rows[rows.status == "ok"].assign(kind=rows.phenotype.str.rpartition("_")[0])


def _relatives(folder, n_traits, random):
    """About 11,000 people, of whom 80% are in nuclear families."""
    exome = Exome(folder, People.of(2000, 2000, random), random, 1000)
    traits = exome.traits(["five levels", "detection limit", "zero-inflated", "count"], n_traits)
    return exome.results(traits | exome.planted("five levels")), _SHIFT


def _missing_calls(folder, n_traits, random):
    """In each cohort a batch, which no covariate records, loses calls and is one SD higher in every trait."""
    people = People.of(12_000, 0, random)
    member = np.where(random.random(len(people)) < 0.6, people.population, random.integers(3, size=len(people)))
    batch = random.random(len(people)) < 0.4
    exome = Exome(folder, people, random, 1000, member=member, loses_calls=batch)
    traits = exome.traits(["normal", "skewed", "five levels", "1:10"], n_traits, batch)
    return exome.results(traits | exome.planted("normal", batch)), _SHIFT


def _time_to_event(folder, n_traits, random):
    """Males are haploid, and have three times the hazard. People enter at their age, and are followed for 15 years."""
    exome = Exome(folder, people := People.of(12_000, 0, random), random, 590, ["X"])
    rates = {f"{'rare' if i % 2 else 'common'}_{i}": 0.001 if i % 2 else 0.01 for i in range(2 * n_traits)}
    rates |= {f"planted_{i}": 0.02 * np.exp(_LOG_HAZARD_RATIO * exome.burden) for i in range(_N_PLANTED)}
    traits = {"entry": (entry := people.covariates.age.to_numpy())}
    for name, rate in rates.items():
        hazard = rate * np.exp(people.covariates.to_numpy() @ [np.log(3), 0, 0.5, -0.4] + (entry - 55) / 15)
        wait, end = 15 * np.log1p(random.exponential(1 / hazard) / 15), random.uniform(1, 15, len(people))
        traits |= {name: 1 * (wait < end), f"{name}_exit": entry + np.minimum(wait, end)}
    found = exome.results(traits, "--time-to-event", *(f"{name}_exit:{name}:entry" for name in rates))
    return found.assign(**{_EFFECT: np.log(found[_EFFECT])}), _LOG_HAZARD_RATIO


def _learned_priors(folder, n_traits, random):
    """The planted traits have a run of their own, so that the first has nothing to learn from."""
    exome = Exome(folder, People.of(8000, 800, random), random, 1000)
    runs = exome.traits(["normal", "skewed", "normal", "1:10"], n_traits), exome.planted("normal")
    return pd.concat(exome.results(traits, "--learn-priors") for traits in runs), _SHIFT


CROSSINGS = {
    "Relatives, tied traits": _relatives,
    "Missing calls, meta-analysis": _missing_calls,
    "Time to event, chromosome X": _time_to_event,
    "Learned priors, null exome": _learned_priors,
}


def _size(null, alpha):
    """A gene's traits share its carriers, so the standard error is over genes."""
    hits = (null.default <= alpha) / alpha
    error = np.linalg.norm((hits - hits.mean()).groupby(null.gene_id.to_numpy()).sum()) / len(hits)
    return f"{hits.mean():.2f} ± {error:.2f}"


def crossed(options):
    rows, criteria = {}, {}
    for number, (name, crossing) in enumerate(CROSSINGS.items()):
        random = np.random.default_rng([options.seed, number])
        with tempfile.TemporaryDirectory() as folder:
            found, truth = crossing(Path(folder), max(round(_N_TRAITS * options.share), 4), random)
        null, planted = found[found.kind != "planted"], found[(found.kind == "planted") & (found.gene_id == "G0")]
        effect, error = planted[_EFFECT].mean(), planted[_EFFECT].sem()
        rows[name] = {
            "Null tests": f"{len(null):,}",
            **{f"Size / alpha at {alpha:g}": _size(null, alpha) for alpha in ALPHAS},
            "Planted effect": truth,
            "Estimate": f"{effect:.2f} ± {error:.2f}",
        }
        parts = {"all": null, **dict(list(null.groupby("kind")))}
        high = [
            (kind, *cell)
            for kind, own in parts.items()
            for cell in size_ratios(own[list(_METHODS.values())], ALPHAS)[1]
        ]
        criteria[f"{name}: no size is above 1.2 alpha {high or ''}"] = not high
        criteria[f"{name}: the planted gene is always found"] = (planted.default < 2.5e-6).sum() == _N_PLANTED
        criteria[f"{name}: its effect is within 10%, and two errors"] = (
            abs(effect - truth) <= abs(truth) / 10 + 2 * error
        )
    return Outcome({"the default test": pd.DataFrame(rows).T.rename_axis("Crossing")}, criteria)
