"""Cohorts that share some people, or have relatives in each other.

Summaries have no ids. But a very rare variant that two cohorts have is then often one person's, so its two scores
agree. That covariance is just what a meta-analysis leaves out of its variance.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from ..data.types import Array
from .summaries import Cohort

# Real effects make scores agree too, and the more so the more carriers a variant has.
_MOST_CARRIERS = 10
# This share more variance makes 1.25 times as many P values pass 2.5e-6.
_HARMLESS_EXCESS = 0.02
# With errors taken over genes, fewer than its square of them cannot reach this, however strongly they act.
_LEAST_Z = 5.0
_MOST_TRAITS, _MOST_ROWS = 50, 400_000


def refuse_overlap(cohorts: Sequence[Cohort], rows: pd.DataFrame, names: Sequence[str]) -> None:
    """`rows` are those of `PooledVariants`, and `names` the traits to be tested."""
    fitted = [{trait.name: trait for trait in cohort.traits if trait.unit} for cohort in cohorts]
    names = [name for name in names if sum(name in own for own in fitted) > 1]
    if not names:
        return
    names = names[:: -(-len(names) // _MOST_TRAITS)]
    rare = _very_rare(rows)
    shared = rare[rare.cohort != rare.groupby("site").cohort.transform("first")].site.unique()
    if not len(shared):
        return
    # Of one person, with 0 for a cohort that lacks the trait.
    unit_variance = np.array(
        [
            [own[n].variance / c.n_samples if n in own else 0 for n in names]
            for c, own in zip(cohorts, fitted, strict=True)
        ]
    )
    total = np.bincount(rare.cohort, rare.squares, len(cohorts)) @ unit_variance
    met = rare[rare.site.isin(shared)]
    step = -(-len(met) // _MOST_ROWS)
    met = met[met.site.isin(shared[::step])]
    first_rows = np.searchsorted(rows.cohort, np.arange(len(cohorts)))
    scores = np.vstack(
        [cohorts[i].scores(own.index.to_numpy() - first_rows[i], names) for i, own in met.groupby("cohort")]
    )
    scores = scores * met[["dosage"]].to_numpy()

    products = pd.DataFrame(_across_cohorts(met, scores)).groupby(met.groupby("site").gene.first().to_numpy()).sum()
    # With few cases the products that were seen can all be small, and understate their own variance.
    expected = 2 * _across_cohorts(met, met[["squares"]].to_numpy() * unit_variance[met.cohort]).sum(axis=0)
    covariance, noise = products.sum().to_numpy(), np.sqrt(np.maximum((products**2).sum().to_numpy(), expected))
    excess = step * covariance / np.maximum(total, 1e-30) * (covariance > _LEAST_Z * noise)
    if excess[worst := int(excess.argmax())] > _HARMLESS_EXCESS:
        by_cohort = sparse.csr_array((scores[:, worst], (met.cohort, met.site)))
        pairs = sparse.triu(by_cohort @ by_cohort.T, 1).toarray()
        one, other = (cohorts[i].name for i in np.unravel_index(pairs.argmax(), pairs.shape))
        raise ValueError(
            f"{one} and {other} seem to share people, or close relatives: their carriers of the same very rare "
            f"variants are alike in {names[worst]}. That adds {excess[worst]:.0%} to the variance, so P values would "
            "be too small. Summarise one of them again without those people (--remove). If instead many of these "
            "genes were chosen for acting on this trait, summarise the other genes too."
        )


def _very_rare(rows: pd.DataFrame) -> pd.DataFrame:
    """Each variant in one gene for each cohort, with its carriers' sum of squared dosages."""
    once = rows[rows.gene == rows.groupby(["cohort", "site"]).gene.transform("first")]
    rare = once[np.bincount(once.site, once.n_people)[once.site] <= _MOST_CARRIERS]
    return rare.assign(squares=rare.n_people * rare.dosage**2)


def _across_cohorts(rows: pd.DataFrame, values: Array) -> Array:
    """(sites, traits) the sum of the products of two different cohorts' totals of `values` (rows, traits)."""
    own = pd.DataFrame(values, dtype=float).groupby([rows.site.to_numpy(), rows.cohort.to_numpy()]).sum()
    return (own.groupby(level=0).sum() ** 2 - (own**2).groupby(level=0).sum()).to_numpy()
