"""Whether priors learned from a study undo useless and reversed scores."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hail_bayesrvat import ArrayTest

from .designs import results_of
from .edited_genes import EditedGenes
from .measured import N_SAMPLES, acting_genes, planted_trait
from .power import THRESHOLD
from .report import Outcome

_ASSOCIATED, _NULL = 50, 150


def _spoiled(gene, random):
    useless = {f"useless {i}": random.normal(size=len(gene.consequence)) for i in range(10)}
    reversed_score = -(gene.scores["cadd"] + 4 * random.normal(size=len(gene.consequence)))
    return replace(gene, scores=gene.scores | useless | {"reversed": reversed_score})


def learned_priors(options):
    """Studies with 50 associated genes among 200, made of the variants of BARD1 or of VHL."""
    if options.data is None:
        return None
    random, rows = np.random.default_rng(options.seed), {}
    for name in ("bard1", "vhl"):
        source, found = EditedGenes.read(options.data, name, N_SAMPLES), []
        for _ in range(max(int(12 * options.share), 1)):
            genes, _, burdens = zip(*acting_genes(source, _ASSOCIATED, random), strict=True)
            test = ArrayTest(planted_trait("quantitative", burdens, 40, random))
            genes = [*genes, *(source.gene(random)[0] for _ in range(_NULL))]
            spoiled = [_spoiled(gene, random) for gene in genes]
            chromosome = np.repeat(np.arange(len(genes)) % 22 + 1, [len(gene.consequence) for gene in genes])
            runs = {
                "good scores": (genes, {}),
                "with bad ones": (spoiled, {}),
                "with bad ones, learned": (spoiled, {"learn_priors": True, "chromosome": chromosome}),
            }
            p = {
                key: results_of(test, own, methods="series", details_below=0, **more).p_value
                for key, (own, more) in runs.items()
            }
            found.append(pd.DataFrame(p).reset_index(drop=True))
        found = pd.concat(found)
        null = found["with bad ones, learned"][found.index >= _ASSOCIATED]
        power = 100 * (found[found.index < _ASSOCIATED] < THRESHOLD).mean()
        rows[name.upper()] = {**power, "null genes under 0.05": 100 * (null < 0.05).mean()}
    table = pd.DataFrame(rows).T
    within = table["with bad ones, learned"] >= table["good scores"] - 3
    return Outcome({"power (%)": table.round(1)}, {"learning comes within 3 points of the good scores": within.all()})
