"""The tests on plain arrays, without Hail or Spark."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from ..data.consequence import CLASSES, class_numbers
from ..data.frequency import frequency
from ..data.gene import MAX_DOSAGE, MIN_DOSAGE
from ..data.recessive import is_recessive
from ..data.scores import ScoreScale, check_score_names
from ..data.segments import Segments
from ..data.time_to_event import TimeToEvent
from ..data.types import Array
from ..data.variants import Variants
from ..failures import require
from ..methods import DEFAULT_METHODS, MethodChoice, choose_methods
from ..null.prepare import one_thread
from .analysis import Analysis
from .index import invalid_values
from .interaction import Modifier, null_models, with_interaction
from .priors import check_learning, fold_of, learn_priors, plain_priors, promising_genes, read_priors
from .study import Genes, Study, cohort_arrays

_LABELS = {"index": pa.int32()}
_KEY = ["gene", "phenotype"]


class ArrayTest:
    """Null models, fitted once, to test any number of genes against.

    Example: ``ArrayTest({"ldl": ldl}, covariates).test(genotypes, consequence, {"cadd": cadd})``

    `y` is an array (samples,) or a dict of them, and `covariates` is (samples, covariates). NaN is missing.
    `predictions` gives each trait's polygenic prediction, on REGENIE's scale. `kinship` is a sparse symmetric
    matrix of kinship coefficients, 0.25 for siblings; without it people are unrelated. The rest is as in `gene_test`.
    """

    def __init__(
        self,
        y: Any,
        covariates: Any = None,
        *,
        rank_normalize: bool = True,
        quantitative: Collection[str] = (),
        predictions: Mapping[str, Array] | None = None,
        kinship: Any = None,
        interaction: Any = None,
    ) -> None:
        given = dict((y if hasattr(y, "items") and np.ndim(y) != 1 else {"y": y}).items())
        shapes, traits = {np.shape(interaction)} - {()}, {}
        for name, values in given.items():
            if isinstance(values, TimeToEvent):
                shapes |= set(map(np.shape, values.columns))
                require(len(shapes) == 1, f"y: each needs one value for each sample, not {shapes}.")
                traits[name] = np.column_stack(values.columns)
            else:
                traits[name] = np.asarray(values)
                shapes.add(traits[name].shape)
        self.n_samples = len(next(iter(traits.values())))
        matrix = np.empty((self.n_samples, 0)) if covariates is None else np.asarray(covariates, float)
        shapes.add(matrix.shape[:1])
        require(shapes == {(self.n_samples,)}, f"y, covariates: each needs one value for each sample, not {shapes}.")
        columns = {f"column {i}": column for i, column in enumerate(matrix.reshape(self.n_samples, -1).T)}
        modifier = None if interaction is None else Modifier.of("interaction", np.asarray(interaction))
        models = null_models(columns, modifier, self.n_samples, rank_normalize, quantitative)
        with one_thread():
            if kinship is not None:
                models = models.with_relatives(_relationship(kinship, self.n_samples))
            if predictions is not None:
                models.predictions = lambda name: {"": np.asarray(predictions[name], float)}
            blocks = list(
                models.blocks((name, values.astype(float), values.dtype == bool) for name, values in traits.items())
            )
        analysis = with_interaction(Analysis(()), modifier, models)
        self.study = Study(analysis, {}, models.summaries, blocks=blocks, **cohort_arrays(models))

    def test(
        self,
        genotypes: Any,
        consequence: Sequence[str] | None = None,
        scores: Mapping[str, Any] | None = None,
        *,
        gene: Any = None,
        methods: MethodChoice = DEFAULT_METHODS,
        inheritance: str = "additive",
        rescale_scores: bool = True,
        score_scaling: Mapping[str, ScoreScale] | None = None,
        weights: Any = None,
        prior_effect: Any = None,
        priors: Any = None,
        learn_priors: bool = False,
        chromosome: Any = None,
        details_below: float = 1.0,
        leave_one_out: bool = False,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Test every variant of `genotypes` (samples, variants), dense or sparse, as one gene.

        Returns a row for each trait, with `gene_test`'s fields as flat columns, such as ``bayesrvat.beta``.
        ``variants.index`` holds the variants' columns in `genotypes`. Scores are scaled among these variants,
        unless `score_scaling` is given. NaN is a missing call.

        With `gene`, a label for each variant, there is a row for each gene and trait. That is several times faster
        than a call for each gene. `learn_priors` needs each variant's `chromosome`, and leaves what it learned in the
        result's ``attrs["learned_priors"]``.
        """
        names = sorted(scores or ())
        check_score_names(names)
        matrix = sparse.csc_array(genotypes, dtype=float, copy=True)
        require(gene is None or np.shape(gene) == matrix.shape[1:], "gene: give one label for each variant.")
        labels, number = np.unique(np.zeros(matrix.shape[1]) if gene is None else gene, return_inverse=True)
        given = [scores[name] for name in names] if scores else []
        variants = self._variants(matrix, np.argsort(number, kind="stable"), consequence, given, weights, prior_effect)
        carried = np.diff(variants.starts) > 0
        require(bool(carried.any()), "genotypes: no variant that can be tested has a carrier.")
        scaling = {
            name: score_scaling[name]
            if score_scaling
            else ScoreScale.fit(name, values[carried], rescale=rescale_scores)
            for name, values in zip(names, variants.scores.T, strict=True)
        }
        chosen = choose_methods(
            methods, has_consequence=consequence is not None, has_prior_effect=prior_effect is not None
        )
        study = replace(
            self.study,
            analysis=Analysis((*chosen, *self.study.analysis.methods), seed, details_below, leave_one_out),
            scaling=scaling,
            recessive=is_recessive(inheritance),
        )
        genes = Genes(variants, [0, *np.bincount(number).cumsum()], range(len(labels)))
        check_learning(study.analysis, learn_priors=learn_priors, priors=priors)
        with one_thread():
            if learn_priors or priors is not None:
                study = _with_priors(study, genes, priors, chromosome)
            frame = _frame(study, study.test(genes, study.schema(_LABELS)))
        if learn_priors:
            frame.attrs["learned_priors"] = plain_priors(study.priors, names)
        if gene is not None:
            frame.index = pd.MultiIndex.from_arrays([labels.repeat(len(study.traits)), frame.index], names=_KEY)
        return frame

    def _variants(
        self, matrix: sparse.csc_array, order: Array, consequence: Any, scores: list[Any], weights: Any, effect: Any
    ) -> Variants:
        n_samples, n_variants = matrix.shape
        require(n_samples == self.n_samples, f"genotypes: it has {n_samples} rows for {self.n_samples} samples.")
        matrix.sum_duplicates()
        require(not ((matrix.data < 0) | (matrix.data > MAX_DOSAGE)).any(), "genotypes: dosages must lie in [0, 2].")
        given = {"consequence": [consequence], "scores": scores, "weights": [weights], "prior_effect": [effect]}
        for name, arrays in given.items():
            fits = all(values is None or np.shape(values) == (n_variants,) for values in arrays)
            require(fits, f"{name}: give one value for each of the {n_variants} variants.")
        weights, effect = (None if each is None else np.asarray(each, float)[order] for each in (weights, effect))
        for name, values in (("weights", weights), ("prior_effect", effect)):
            if values is not None:
                invalid, wanted = invalid_values(name, values)
                require(not invalid.any(), f"{name}: each must be {wanted}.")

        matrix = matrix[:, order] if (np.diff(order) < 0).any() else matrix
        entries = Segments(matrix.indptr)
        kept, missing, classes = matrix.data >= MIN_DOSAGE, np.isnan(matrix.data), None
        if consequence is not None:
            number = class_numbers(set(consequence))
            classes = np.array([number[label] for label in consequence])[order]
            kept &= entries.spread(classes < len(CLASSES))
        carriers, uncalled, dosage = entries.where(kept), entries.where(missing), matrix.data[kept]
        return Variants(
            carriers.bounds,
            matrix.indices[kept],
            dosage,
            frequency(carriers.sum(dosage), n_samples - uncalled.sizes),
            classes,
            np.array(scores, float).reshape(len(scores), n_variants).T[order],
            weights,
            effect,
            {"index": order},
            matrix.indices[missing],
            uncalled.bounds,
        )


def _relationship(kinship: Any, n_samples: int) -> sparse.csr_array:
    matrix = sparse.csr_array(kinship, dtype=float)
    require(matrix.shape == (n_samples, n_samples), f"kinship: its shape is {matrix.shape}, for {n_samples} samples.")
    require(bool(np.isfinite(matrix.data).all()), "kinship: it has values that are not finite.")
    require(abs(matrix - matrix.T).max() < 1e-6, "kinship: it is not symmetric.")
    require(matrix.max() < 0.75, "kinship: it reaches 0.75 or more, as twice the kinship does. Divide it by 2.")
    return 2 * matrix


def _with_priors(study: Study, genes: Genes, given: Any, chromosome: Any) -> Study:
    """Those that are given, or else learned ones."""
    priors, index = {} if given is None else read_priors(given, list(study.scaling)), genes.variants.labels["index"]
    if priors and priors["odd"] == priors["even"]:
        return replace(study, priors={"": priors["odd"]})
    require(np.shape(chromosome) == index.shape, "chromosome: learned priors need one for each variant.")
    study = replace(
        study, folds=[fold_of(str(name)) for name in np.asarray(chromosome)[index[list(genes.bounds[:-1])]]]
    )
    return replace(study, priors=priors or learn_priors(promising_genes(study, genes), study, genes.numbers))


def _frame(study: Study, batch: pa.RecordBatch) -> pd.DataFrame:
    traits = list(study.traits) * (len(batch) // len(study.traits))
    columns: dict[str, Any] = {name: [getattr(trait, name) for trait in traits] for name in ("n_samples", "n_cases")}
    for name, column in zip(batch.schema.names[2:], batch.columns[2:], strict=True):
        values = column.to_numpy(zero_copy_only=False)
        if name.endswith("neg_log10_p"):
            p_values = 10**-values if values.dtype != object else [None if row is None else 10**-row for row in values]
            columns[name.replace("neg_log10_p", "p_value")] = p_values
        if keyed := study.keyed_fields.get(name):
            values = [None if row is None else keyed.to_dict(row) for row in values]
        columns[name] = values
    return pd.DataFrame(columns, pd.Index([trait.name for trait in traits], name="phenotype"))


def fit_gene(
    genotypes: Any,
    y: Any,
    covariates: Any = None,
    consequence: Sequence[str] | None = None,
    scores: Mapping[str, Any] | None = None,
    *,
    rank_normalize: bool = True,
    **options: Any,
) -> pd.Series:
    """Test one gene against one trait. See `ArrayTest`, whose `test` takes the other options.

    Example: ``fit_gene(genotypes, ldl, covariates, consequence)["p_value"]``

    Returns the fields of `gene_test` as a pandas Series.
    """
    test = ArrayTest({"y": y}, covariates, rank_normalize=rank_normalize)
    return test.test(genotypes, consequence, scores, **options).iloc[0]
