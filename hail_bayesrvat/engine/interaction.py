"""The covariate of an interaction, from the user's values to the method's settings."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..data.types import Array
from ..failures import require
from ..methods.interaction import Interaction
from ..null.prepare import NullModels, one_thread
from .analysis import Analysis


@dataclass(frozen=True)
class Modifier:
    values: Array  # (samples,) standardised, with NaN for missing
    method: Interaction

    @classmethod
    def of(cls, name: str, given: Array) -> Self:
        """Numbers or booleans, or two labels. A continuous covariate's two groups part at its median."""
        known = ~pd.isna(given)
        levels, code = np.unique(given[known], return_inverse=True)
        require(len(levels) > 1, f"interaction: {name} does not vary.")
        is_text = isinstance(levels[0], str)
        shown = ", ".join(map(repr, levels[:5].tolist()))
        require(
            len(levels) == 2 or not is_text, f"interaction: {name} has the categories {shown}. Give two, or numbers."
        )
        numbers = code * 1.0 if is_text else given[known].astype(float)
        require(bool(np.isfinite(numbers).all()), f"interaction: {name} has infinite values.")
        if len(levels) == 2:
            cut, groups = numbers.min(), [f"{level:g}" if isinstance(level, float) else str(level) for level in levels]
        else:
            cut = min(np.quantile(numbers, 0.5, method="lower"), levels[-2])
            groups = [f"up to {cut:g}", f"above {cut:g}"]
        values = np.full(len(given), np.nan)
        values[known] = standard = ((numbers - numbers.mean()) / numbers.std()).astype(np.float32)
        low, high = standard[numbers <= cut], standard[numbers > cut]
        return cls(values, Interaction(name, (groups[0], groups[1]), float(low.max()), (low.mean(), high.mean())))

    def among(self, covariates: dict[str, Array]) -> dict[str, Array]:
        """The covariates with this one, unless it is there."""
        known = ~np.isnan(self.values)
        for column in covariates.values():
            alike = np.array_equal(known, ~np.isnan(column)) and np.ptp(column[known]) > 0
            if alike and abs(np.corrcoef(column[known], self.values[known])[0, 1]) > 1 - 1e-9:
                return covariates
        return covariates | {f"{self.method.covariate} (interaction)": self.values}


def null_models(
    covariates: dict[str, Array], modifier: Modifier | None, n_samples: int, rank: bool, quantitative: Collection[str]
) -> NullModels:
    """They adjust for the modifier too. No trait is fitted yet."""
    with one_thread():
        models = NullModels.of(modifier.among(covariates) if modifier else covariates, n_samples, rank, quantitative)
    models.modifier = modifier.values[models.complete] if modifier else None
    return models


def with_interaction(analysis: Analysis, modifier: Modifier | None, models: NullModels) -> Analysis:
    """Once the traits are fitted."""
    if modifier is None:
        return analysis
    method = replace(modifier.method, spreads={trait.name: trait.spread for trait in models.summaries})
    return replace(analysis, methods=(*(m for m in analysis.methods if not isinstance(m, Interaction)), method))
