"""Kinds of gene. Each gives every variant a chance of acting, by its class, its scores and its frequency."""

from dataclasses import dataclass

import numpy as np

from ...data.gene import GeneBatch
from ...data.segments import Segments
from ...data.types import Array

# A missense variant's level is its rank in the gene. With no scores it has a level of its own.
_RANK_EDGES = np.array([0, 0.35, 0.55, 0.7, 0.8, 0.9, 1])
_UNSCORED, _OTHER, _LOF = len(_RANK_EDGES) - 1 + np.arange(3)
# A gene of few variants says little of what is high, so the run's percentiles count as this many.
_RUN_WEIGHT = 10
# Selection keeps harmful variants rare. Past each of these, in both carriers and frequency, is another set of levels.
_CARRIER_EDGES, _AF_EDGES = (5, 40, 300), (2.5e-5, 2e-4, 1.5e-3)
_N_SETS, _SELECTED_ODDS = len(_AF_EDGES) + 1, 0.62
N_LEVELS = _N_SETS * (_LOF + 1)
WEAK_EFFECT = 1 / 14


@dataclass(frozen=True)
class Architecture:
    prior: float  # its probability, for the Bayes factor and the PIPs
    share: float  # of the P value's power
    chance: Array | None  # (levels,) None for one or two variants, however many the gene has
    opposed: float = 0.0  # the share of the acting variants whose effect has the other sign
    weak_rest: bool = False  # whether what is not pLoF has only WEAK_EFFECT of the effect


def _chance(lof: float, other: float, missense: float, top: float | None = None, *, selected: bool = False) -> Array:
    """Given `top`, a missense variant's chance rises to it, as the 3.5th power of its rank."""
    widths = np.diff(_RANK_EDGES)
    by_rank = missense + ((top or missense) - missense) * np.diff(_RANK_EDGES**4.5) / 4.5 / widths
    chance = np.array([*by_rank, by_rank @ widths, other, lof])
    odds = np.outer(_SELECTED_ODDS ** (np.arange(_N_SETS) * selected), chance / (1 - chance)).ravel()
    return odds / (1 + odds)


# The series' curve was set on measured effects in VHL, and the shares so that no other kind of gene loses much.
# The priors lean to few variants acting: a gene that is wrongly taken for dense gives hundreds of false PIPs.
ARCHITECTURES = {
    "series": Architecture(0.17, 0.225, _chance(0.87, 0.1, 0.005, 0.7, selected=True)),
    "pLoF only": Architecture(0.035, 0.19, _chance(0.99, 1e-3, 1e-3)),
    "pLoF, weak missense": Architecture(0.02, 0.27, _chance(0.99, 0.99, 0.99), weak_rest=True),
    "missense series": Architecture(0.035, 0.02, _chance(1e-3, 0.1, 0.005, 0.7, selected=True)),
    "all missense": Architecture(0.005, 0.2, _chance(0.3, 0.3, 0.99)),
    "all": Architecture(0.005, 0.035, _chance(0.99, 0.99, 0.99)),
    "some": Architecture(0.3, 0.022, _chance(0.4, 0.25, 0.2, 0.45)),
    "few": Architecture(0.38, 0.018, None),
    "mixed signs": Architecture(0.05, 0.02, _chance(0.25, 0.25, 0.25), opposed=0.4),
}
OPPOSED = np.array([each.opposed for each in ARCHITECTURES.values()])
# (levels, architectures)
IS_WEAK = np.outer(np.arange(N_LEVELS) % (_LOF + 1) != _LOF, [each.weak_rest for each in ARCHITECTURES.values()])


def chances(level: Array, gene_size: Array) -> Array:
    """(variants, architectures) for variants of these levels, in genes of so many."""
    few = 1.5 / (gene_size + 3)
    return np.column_stack([few if each.chance is None else each.chance[level] for each in ARCHITECTURES.values()])


def unscored_levels(genes: GeneBatch) -> Array:
    """(variants,) a variant without a consequence counts as missense."""
    level = np.select([genes.classes[:, 0], genes.classes[:, 2]], [_LOF, _OTHER], _UNSCORED)
    by_carriers = np.searchsorted(_CARRIER_EDGES, genes.entries.sizes, side="right")
    return level + np.minimum(by_carriers, np.searchsorted(_AF_EDGES, genes.af * (1 + 1e-6))) * (_LOF + 1)


def is_missense(unscored: Array) -> Array:
    return unscored % (_LOF + 1) == _UNSCORED


def ranked_levels(by_gene: Segments, unscored: Array, harm: Array | None) -> Array:
    """The same, with missense variants by their rank in `harm`, which is from 0 to 1."""
    if harm is None:
        return unscored
    missense, level = is_missense(unscored), unscored.copy()
    by_gene, harm = by_gene.where(missense), harm[missense]
    # Rounding lets equal scores tie, however they were summed.
    keys = by_gene.owner << 21 | np.rint(harm * 2**20).astype(int)
    order, below = np.argsort(keys), np.empty(len(keys))
    ties = Segments.of_runs(keys[order])
    below[order] = ties.spread(ties.first + ties.sizes / 2)
    rank = (below - by_gene.spread(by_gene.first) + _RUN_WEIGHT * harm) / by_gene.spread(by_gene.sizes + _RUN_WEIGHT)
    level[missense] += np.searchsorted(_RANK_EDGES[1:-1], rank) - _UNSCORED
    return level


def priority(level: Array) -> Array:
    """A person with several variants counts for the one that is likeliest to act."""
    return chances(np.arange(N_LEVELS), np.ones(N_LEVELS))[level, 0]
