"""The most power that any test could have on genes made from measured effects.

By Neyman and Pearson, that is the power of the Bayes factor whose prior is the truth. Here the prior is fitted to the
very genes that it is tried on, and the effect's size is known. Only its sign, and which variants act, are not.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm

from .edited_genes import PREDICTORS, EditedGenes
from .measured import N_SAMPLES, NONCENTRALITIES, acting_genes
from .power import THRESHOLD
from .report import Outcome

_EFFECTS = np.array([0, 0.4, 0.75, 1.05, 1.4])  # a stop has 1
_DRAWS, _TRIALS = 300, 40


def _features(gene, counts):
    scores = np.nan_to_num([gene.scores[name] for name in PREDICTORS])
    lof, missense, other = (gene.consequence == name for name in ("pLoF", "missense", "other"))
    cadd, _, spliceai = scores
    columns = [lof, missense, other, *missense * scores, *missense * scores[:2] ** 2, other * cadd, other * spliceai]
    return np.column_stack([*columns, np.log(counts)])


def _power(counts, effects, prior, noncentrality, random):
    """`prior` is (variants, `_EFFECTS`). Scores are sums of standard normal residuals."""
    size = np.sqrt(noncentrality / (counts @ effects**2))

    def log_bf(drawn):
        scores = drawn * size * counts + np.sqrt(counts) * random.normal(size=drawn.shape)
        log_ratio = scores[..., None] * size * _EFFECTS - np.outer(counts, (size * _EFFECTS) ** 2) / 2
        return np.log((np.exp(np.minimum(log_ratio, 300)) * prior).sum(axis=2)).sum(axis=1)

    levels = (random.random((_DRAWS, len(counts), 1)) > prior.cumsum(axis=1)[:, :-1]).sum(axis=2)
    drawn = np.sort(log_bf(_EFFECTS[levels]))[::-1]
    # Pr0(BF >= t) = E1[(BF >= t) / BF], for each of two signs.
    critical = drawn[np.searchsorted(2 * np.exp(-drawn).cumsum()[:-1] / _DRAWS, THRESHOLD)]
    return (log_bf(np.tile(effects, (_TRIALS, 1))) > critical).mean()


def best_possible(options):
    """For the quantitative traits of `measured_effects`."""
    if options.data is None:
        return None
    random, found = np.random.default_rng(options.seed), {}
    for name, noncentralities in NONCENTRALITIES.items():
        source = EditedGenes.read(options.data, name, N_SAMPLES)
        genes, effects, _ = zip(*acting_genes(source, max(int(400 * options.share), 20), random), strict=True)
        counts = [gene.genotypes.sum(axis=0) for gene in genes]
        features, effect = list(map(_features, genes, counts)), np.concatenate(effects)
        acting = sm.GLM(effect > 0, np.vstack(features), sm.families.Binomial()).fit()
        level, is_lof = np.abs(effect[:, None] - _EFFECTS).argmin(axis=1), np.vstack(features)[:, 0]
        sizes = pd.crosstab(is_lof[effect > 0], level[effect > 0], normalize="index")
        sizes, powers = sizes.reindex(columns=range(len(_EFFECTS)), fill_value=0).to_numpy(), []
        for count, own, known in zip(counts, effects, features, strict=True):
            prior = acting.predict(known)[:, None] * sizes[known[:, 0].astype(int)]
            prior[:, 0] += 1 - prior.sum(axis=1)
            powers.append(_power(count, own, prior, noncentralities["quantitative"], random))
        found[name.upper()] = 100 * np.mean(powers)
    return Outcome({"power (%)": pd.DataFrame({"Power with the true prior": found}).T.round(1)})
