"""From columns of trait values to blocks of null models."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Self

import numpy as np
import torch
from scipy import sparse
from threadpoolctl import ThreadpoolController

from ..data.covariates import covariate_basis
from ..data.types import Array
from .cox import fit_cox
from .design import Design
from .discrete import Discrete
from .linear import fit_linear
from .logistic import fit_logistic
from .model import NullModel, NullModelError
from .ordinal import Ordinal, fit_ordinal
from .relatives import Pairs
from .spread import Spread, spread_by
from .strata import binned
from .trait import log, read_trait
from .variance_component import variance_component

# For a trait's name: its polygenic prediction by chromosome, for all samples, and NaN for people without one.
type Predictions = Callable[[str], Mapping[str, Array]]
# A trait's name, its values for all samples (or a row of `TimeToEvent.columns`), and whether they were booleans.
type Column = tuple[str, Array, bool]
EVERY_CHROMOSOME = ""
# Bounds the null models that wait in memory for their block to fill.
_MAX_WAITING_VALUES = 32_000_000
_MAX_THREADS = 16
_BLOCK_WIDTH = 128
# Each takes a trait, its design and its polygenic predictions (None for none), and gives a model for each of those.
_FAMILIES = {"linear": fit_linear, "logistic": fit_logistic, "ordinal": fit_ordinal, "cox": fit_cox}


@dataclass(frozen=True)
class TraitSummary:
    name: str
    kind: str
    status: str
    n_samples: int
    n_cases: int | None
    n_without_prediction: int = 0
    n_second_twins: int = 0
    resemblance: float | None = None  # as in `NullModel`; None if people were taken as unrelated
    spread: Spread = Spread()
    variance_component: float | None = None  # a heritability, or a mixed model's tau


@contextmanager
def one_thread() -> Iterator[None]:
    """The matrices are small, so more threads only cost; and their number would show in the last digits."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@dataclass
class NullModels:
    """Fits traits as they arrive, and keeps a summary of each."""

    basis: Array
    bins: Array  # (covariates, rows of `basis`)
    complete: Array  # (samples,) which have a row in `basis`
    rank_normalize: bool = True
    quantitative: Collection[str] = ()
    predictions: Predictions | None = None
    relationship: sparse.csr_array | None = None  # of rows of `basis`
    pairs: Pairs | None = None  # likewise
    quiet: bool = False  # once the same traits have been fitted, and their messages logged
    summaries: list[TraitSummary] = field(default_factory=list)
    untie_seed: int | None = None  # given one, ties are broken at random
    modifier: Array | None = None  # (rows of `basis`,) the covariate of an interaction

    @classmethod
    def of(
        cls, covariates: Mapping[str, Array], n_samples: int, rank_normalize: bool, quantitative: Collection[str]
    ) -> Self:
        """`covariates` are numeric columns over all samples, with NaN for missing."""
        basis, complete, redundant = covariate_basis(covariates, n_samples)
        if redundant:
            log.warning(f"These covariates add nothing to the intercept and those before them: {', '.join(redundant)}.")
        if not complete.all():
            log.warning(f"{(~complete).sum():,} of {n_samples:,} samples lack a covariate, and are left out.")
        bins = [binned(values[complete]) for name, values in covariates.items() if name not in redundant]
        return cls(basis, np.array(bins, np.uint8).reshape(-1, len(basis)), complete, rank_normalize, quantitative)

    def with_relatives(self, relationship: sparse.csr_array) -> Self:
        """For a fit of the traits, perhaps a second one, with this (samples, samples) matrix of twice the kinship."""
        # Leverage puts people in an order that depends neither on the files' nor on the covariates' units.
        key = (np.einsum("ij,ij->i", self.basis, self.basis) * len(self.basis)).round(6)
        own = relationship[self.complete][:, self.complete]
        return replace(self, relationship=own, pairs=Pairs.of(own, key), quiet=bool(self.summaries), summaries=[])

    @property
    def sample_row(self) -> Array:
        return np.where(self.complete, self.complete.cumsum() - 1, -1).astype(np.int32)

    @property
    def left_out(self) -> dict[str, int]:
        """Samples, by reason."""
        counts = {f"no LOCO prediction for {trait.name}": trait.n_without_prediction for trait in self.summaries}
        counts |= {f"second twin or duplicate for {trait.name}": trait.n_second_twins for trait in self.summaries}
        return {why: n for why, n in {"missing covariate": int(np.sum(~self.complete)), **counts}.items() if n}

    def blocks(self, columns: Iterable[Column]) -> Iterator[tuple[str, NullModel]]:
        """Blocks of the traits that can be tested, each with the chromosome that it is for."""
        waiting: dict[tuple[str, type[NullModel]], list[NullModel]] = {}
        for fits in self._fit_all(iter(columns)):
            for chromosome, fit in fits.items():
                waiting.setdefault((chromosome, type(fit)), []).append(fit)
            crowded = sum(map(len, waiting.values())) * len(self.basis) > _MAX_WAITING_VALUES
            for key in [key for key, group in waiting.items() if crowded or len(group) == _BLOCK_WIDTH]:
                yield key[0], key[1].join(waiting.pop(key))
        for (chromosome, family), group in waiting.items():
            yield chromosome, family.join(group)

    def _fit_all(self, columns: Iterator[Column]) -> Iterator[dict[str, NullModel]]:
        n_threads = min(os.cpu_count() or 1, _MAX_THREADS)
        with ThreadPoolExecutor(n_threads) as pool:
            while batch := list(islice(columns, n_threads * (1 if self.predictions else 2))):
                # Files are read here: Hail's file layer deadlocks when several threads use it.
                predictions = [self.predictions(name) if self.predictions else {} for name, _, _ in batch]
                for fits, summary in pool.map(self._fit, batch, predictions):
                    self.summaries.append(summary)
                    yield fits

    def _fit(self, column: Column, predictions: Mapping[str, Array]) -> tuple[dict[str, NullModel], TraitSummary]:
        name, values, boolean = column
        values, n_without = values[self.complete], 0
        offsets = {chromosome: row[self.complete] for chromosome, row in predictions.items()}
        known = ~np.isnan(values).reshape(len(values), -1).any(axis=1)
        if offsets:
            predicted = np.isfinite(np.sum(list(offsets.values()), axis=0))
            n_without = _count_unpredicted(name, known, predicted, quiet=self.quiet)
            values[~predicted], known = np.nan, known & predicted
        twins = self.pairs.second_twins(known) if self.pairs else np.empty(0, int)
        values[twins] = np.nan
        trait = read_trait(
            name, values, boolean=boolean, quantitative=name in self.quantitative, rank_normalize=self.rank_normalize
        )
        fits, spread, component = {}, Spread(), None
        if trait.status == "ok":
            try:
                rows = {chromosome: row[trait.observed] for chromosome, row in offsets.items()}
                design = Design.of(self.basis, self.bins, trait.observed, self.pairs)
                fit_family, each = _FAMILIES[trait.family], list[Array | None](rows.values()) or [None]
                fitted = fit_family(trait, design, each)
                if design.relatives and isinstance(fitted[0], Discrete):
                    (unrelated,) = fit_family(trait, replace(design, relatives=None), each[:1])
                    component = variance_component(unrelated, trait.observed, design.columns, self.relationship)
                elif design.relatives:
                    component = float(fitted[0].resemblance[0])
                if (seed := self.untie_seed) is not None:
                    fitted = [fit.untied(design, seed) if isinstance(fit, Ordinal) else fit for fit in fitted]
                if self.modifier is not None:
                    spread = spread_by(self.modifier[trait.observed], trait, design, fitted[0])
                fits = dict(zip(rows or [EVERY_CHROMOSOME], fitted, strict=True))
            except NullModelError as error:
                trait = replace(trait, status="null_model_failed", note=f"{name}: {error}.")
        if trait.note and not (self.quiet and fits):
            # With 0 and 1 there is no doubt about who is a case.
            plain = trait.n_cases and trait.status == "ok" and np.array_equal(trait.values, values[trait.observed])
            log.log(logging.INFO if plain else logging.WARNING, trait.note)
        if trait.status != "ok":
            log.warning(f"{name} is not tested: {trait.status}.")
        resemblance = float(np.mean([fit.resemblance for fit in fits.values()])) if fits and self.pairs else None
        counts = len(trait.values), trait.n_cases, n_without, len(twins)
        return fits, TraitSummary(name, trait.kind, trait.status, *counts, resemblance, spread, component)


def _count_unpredicted(name: str, observed: Array, predicted: Array, *, quiet: bool) -> int:
    count = int((observed & ~predicted).sum())
    message = f"{count:,} of the {observed.sum():,} people with {name} have no LOCO prediction"
    if count > observed.sum() / 2:
        raise ValueError(f"loco: {message}. Check loco_ids, or keep only the people of step 1.")
    if count and not quiet:
        log.warning(f"{message}, and are left out.")
    return count
