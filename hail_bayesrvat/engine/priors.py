"""The priors of `series` for a run: given, or learned on odd chromosomes for the even ones and the reverse.

A null gene's data then never touch its prior, so its P value stays exact.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from ..failures import require
from ..methods import Series, SeriesPriors
from ..methods.series.learning import MAX_GENES, GeneEvidence, learn
from ..null.prepare import log
from .analysis import Analysis
from .study import Genes, Study

FOLDS = ("odd", "even")
_PARTS = ("scores", "architectures")


def fold_of(contig: str) -> str:
    """X and whatever else has no number go with the odd chromosomes."""
    number = contig.lower().removeprefix("chr")
    return FOLDS[number.isdecimal() and int(number) % 2 == 0]


def check_learning(analysis: Analysis, *, learn_priors: bool, priors: Any) -> None:
    has_series = any(isinstance(method, Series) for method in analysis.methods)
    require(not learn_priors or priors is None, "priors: give them, or learn_priors, but not both.")
    require(
        has_series or (not learn_priors and priors is None),
        "priors: they are for series, which is not among the methods.",
    )


def read_priors(given: Any, score_names: Sequence[str]) -> dict[str, SeriesPriors]:
    """By fold. From an earlier result's `learned_priors`, or one mapping of `scores` and `architectures` for all."""
    wanted = f"priors: give an earlier result's learned_priors, or a dict with {' or '.join(map(repr, _PARTS))}."
    require(isinstance(given, Mapping) and len(given) > 0, wanted)
    priors = {}
    for fold in FOLDS:
        own = given[fold] if set(given) == set(FOLDS) else given
        require(isinstance(own, Mapping) and set(own) <= set(_PARTS), wanted)
        parts = {part: own[part] for part in own if own[part] is not None}
        require(all(isinstance(values, Mapping) for values in parts.values()), wanted)
        for name, weight in (pair for part in parts.values() for pair in part.items()):
            require(isinstance(weight, Real), f"priors: the weight of {name} is {weight!r}, which is not a number.")
        priors[fold] = SeriesPriors(**{part: dict(values) for part, values in parts.items()})
        priors[fold].check(score_names)
    return priors


def plain_priors(priors: Mapping[str, SeriesPriors], score_names: Sequence[str]) -> dict[str, Any]:
    """In the form that `read_priors` takes."""
    return {
        fold: {
            "scores": None
            if own.scores is None
            else dict(zip(score_names, own.score_weights(score_names).tolist(), strict=True)),
            "architectures": dict(own.architectures),
        }
        for fold, own in priors.items()
    }


def promising_genes(study: Study, genes: Genes) -> Iterator[tuple[int, GeneEvidence]]:
    """Each with its number. A gene comes once for each group of traits in which it is promising."""
    for batch in study.batches(genes):
        for gene, evidence in GeneEvidence.of(batch.data).items():
            yield genes.numbers[batch.genes[gene]], evidence


def learn_priors(
    found: Iterable[tuple[int, GeneEvidence]], study: Study, names: Sequence[Any]
) -> dict[str, SeriesPriors]:
    """By the fold that they are for. `names` are equal for the numbers of one gene, such as those of its masks."""
    best: dict[str, dict[Any, GeneEvidence]] = {fold: {} for fold in FOLDS}
    for number, evidence in found:
        own, name = best[study.folds[number]], names[number]
        if name not in own or evidence.log_bf > own[name].log_bf:
            own[name] = evidence
        if len(own) > MAX_GENES:
            del own[min(own, key=lambda each: own[each].log_bf)]
    if len(set(study.folds)) < len(FOLDS):
        log.warning("learn_priors: it needs both odd and even chromosomes, so this run keeps the default priors.")
    others = zip(FOLDS, FOLDS[::-1], strict=True)
    return {fold: learn(list(best[other].values()), list(study.scaling)) for fold, other in others}
