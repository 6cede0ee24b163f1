"""Size far into the tail, by importance sampling of who carries each allele.

Under the null a variant's carriers are any people of its own population, whatever their values. So this rests on no
model of the trait, and shares nothing with the draws behind the P value of `series`.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import rankdata

from hail_bayesrvat import ArrayTest
from hail_bayesrvat.methods import DEFAULT_METHODS
from hail_bayesrvat.simulate import Cohort, SimulatedGene

from .designs import UNEVEN_KINDS, null_trait, p_values, uneven_trait
from .power import exome_scaling
from .report import Outcome

ALPHAS = (1e-3, 1e-4, 1e-5, 1e-7)
_N_SAMPLES, _GENES_A_TRAIT = 100_000, 250
_TILTS = np.sinh(np.linspace(-1, 1, 121) * np.arcsinh(60)) / 10
_NULL = len(_TILTS) // 2


class Proposal:
    """A mixture in which some of one gene's variants draw their carriers from the high values, or from the low."""

    def __init__(self, gene, in_group, group, score):
        self.gene, self.count = gene, np.diff(gene.genotypes.indptr)
        self.pools, self.pool = [np.flatnonzero(group == each) for each in (False, True)], in_group * 1
        self.scores = [score[pool] for pool in self.pools]
        self.chances = [softmax(np.outer(_TILTS, own), axis=1).cumsum(axis=1) for own in self.scores]
        log_mean = np.array([logsumexp(np.outer(_TILTS, own), axis=1, b=1 / len(own)) for own in self.scores])
        self.cost = log_mean[self.pool] * self.count[:, None]
        distance = np.gradient(self.cost, _TILTS, axis=1) * _TILTS - self.cost
        lof, parts = gene.consequence == "pLoF", []
        harmful = rankdata(sum(gene.scores.values())) > 0.7 * len(lof)
        shapes = [
            lof * 1.0,
            lof + ~lof * 0.4 * harmful,
            ~lof * 1.0,
            *(np.full(len(lof), p) for p in (1, 0.3, 2 / len(lof))),
        ]
        for chance, sign, nats in product(shapes, (1, -1), (3, 7, 12)):
            outwards = _NULL + sign * np.arange(1, _NULL + 1)
            # No one variant goes further than the whole should.
            each = np.minimum(distance[:, outwards], nats)
            if (chance @ each)[-1] > nats / 2:
                step = np.searchsorted(
                    chance @ each, min(nats * (1 + (0 < chance.mean() < 0.5) / 2), (chance @ each)[-1] * 0.9)
                )
                parts.append((chance, outwards[np.minimum(step, (each < nats).sum(axis=1).clip(max=_NULL - 1))]))
        parts.append((np.zeros(len(lof)), np.full(len(lof), _NULL)))
        self.chance, self.tilt = map(np.array, zip(*parts, strict=True))

    def draw(self, random):
        """A gene, and its weight under the null."""
        part, people, sums = random.integers(len(self.chance)), [], []
        tilts = np.where(random.random(len(self.count)) < self.chance[part], self.tilt[part], _NULL)
        for pool, tilt, count in zip(self.pool, tilts, self.count, strict=True):
            chosen = self.chances[pool][tilt, :-1].searchsorted(random.random(count))
            people.append(self.pools[pool][chosen])
            sums.append(self.scores[pool][chosen].sum())
        ratio = np.exp(np.minimum(_TILTS[self.tilt] * sums - self.cost[np.arange(len(sums)), self.tilt], 300))
        log_ratio = np.log(np.maximum(1 - self.chance + self.chance * ratio, 1e-300)).sum(axis=1)
        template = self.gene.genotypes
        genotypes = sparse.csc_array(
            (np.ones(template.nnz), np.concatenate(people), template.indptr), template.shape, copy=True
        )
        genotypes.sum_duplicates()
        genotypes.data = np.minimum(genotypes.data, 2)
        return SimulatedGene(genotypes, self.gene.consequence, self.gene.scores), np.exp(
            -logsumexp(log_ratio, b=1 / len(ratio))
        )


def weighted_tests(trait, n_variants, n_traits, methods, random, n_samples=_N_SAMPLES):
    """Each method's P values, and their weights. `trait(group)` gives values, covariates, and what to tilt by."""
    cohort = Cohort(n_samples, seed=int(random.integers(2**31)))
    scaling, found, weights = exome_scaling(cohort), [], []
    for number in range(n_traits):
        group = random.random(n_samples) < 0.12
        y, covariates, score = trait(group)
        proposal = Proposal(cohort.gene(number, n_variants), random.random(n_variants) < 1 / 3, group, score)
        genes, weight = zip(*(proposal.draw(random) for _ in range(_GENES_A_TRAIT)), strict=True)
        found.append(p_values(ArrayTest(y, covariates), genes, methods, score_scaling=scaling))
        weights += weight
    return pd.concat(found), np.array(weights)


def size_with_errors(p, weights, alphas):
    terms = weights[:, None] * (np.asarray(p)[:, None] <= alphas) / alphas
    return terms.mean(axis=0), terms.std(axis=0) / np.sqrt(len(terms))


def even_trait(kind, random):
    def trait(group):
        y = null_trait(kind, 0.4 * group, random)
        return y, group, y * 1.0

    return trait


def _uneven_trait(kind, random):
    def trait(group):
        y, covariates = uneven_trait(kind, group, random)
        score = y
        if "covariate" in kind:
            # A value at the limit says next to nothing.
            seen = y > y.min()
            score = (y - covariates @ np.linalg.lstsq(covariates[seen], y[seen])[0]) * seen
        # Carriers are drawn within a group, so its own normal scores give the most even weights.
        even = np.empty(len(y))
        for own in (group, ~group):
            even[own] = ndtri(rankdata(score[own]) / (own.sum() + 1))
        return y, covariates, even

    return trait


def _sizes(traits, n_variants, options, random):
    rows, outcome = {}, Outcome()
    for kind, trait in traits.items():
        found, weights = weighted_tests(trait, n_variants, max(int(16 * options.share), 1), DEFAULT_METHODS, random)
        for method, values in found.items():
            size, error = size_with_errors(values, weights, ALPHAS)
            rows[kind, method] = [f"{value:.2f} ± {spread:.2f}" for value, spread in zip(size, error, strict=True)]
            outcome.criteria[f"{kind}, {method}: at most 1.2 alpha, within two errors"] = (
                size <= 1.2 + 2 * error
            ).all()
            if method == "default":
                outcome.brief[kind] = {
                    f"{alpha:g}": cell.replace(" ", "") for alpha, cell in zip(ALPHAS, rows[kind, method], strict=True)
                }
            if method == "default" and kind in ("normal", "1:1", "1:100"):
                outcome.criteria[f"{kind}, default: at least 0.7 alpha to 1e-5"] = (size >= 0.7 - 2 * error)[:3].all()
    outcome.tables["size / alpha"] = pd.DataFrame(rows, ALPHAS).T
    return outcome


def far_tail(options):
    """Genes of 80 variants, whose carriers are expected to hold about five cases at 1:100."""
    random = np.random.default_rng(options.seed)
    return _sizes({kind: even_trait(kind, random) for kind in ("normal", "1:1", "1:100", "1:500")}, 80, options, random)


def uneven_tail(options):
    """Genes of 20 variants, a third of them private to the group."""
    random = np.random.default_rng(options.seed)
    return _sizes({kind: _uneven_trait(kind, random) for kind in UNEVEN_KINDS}, 20, options, random)
