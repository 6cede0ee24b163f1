"""What a method is: a batch of genes and some traits in, a `Fit` out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from ..data.types import Array
from ..null.carriers import CarrierData


@dataclass(frozen=True)
class Keyed:
    """A result field that is a dict with the same keys in every row.

    Its values are numbers or, given `parts`, structs of numbers. A method returns it as an array (genes, keys, parts).
    """

    keys: tuple[str, ...]
    parts: tuple[str, ...] = ()

    def to_dict(self, flat: Array) -> dict[str, Any]:
        rows = flat.reshape(len(self.keys), -1).tolist()
        values = [dict(zip(self.parts, row, strict=True)) if self.parts else row[0] for row in rows]
        return dict(zip(self.keys, values, strict=True))


@dataclass(frozen=True)
class Details:
    """Results for some genes and one trait, which are worked out only where they are wanted."""

    fields: Mapping[str, Array] = field(default_factory=dict)  # each (genes, ...)
    variants: Mapping[str, Array] = field(default_factory=dict)  # each (variants,)


@dataclass(frozen=True)
class Fit:
    log_p: Array  # (genes, traits) natural logarithms
    fields: Mapping[str, Array] = field(default_factory=dict)  # each (genes, traits); NaN where not known
    # Given the data of some of the genes and one trait, and their positions in this fit.
    details: Callable[[CarrierData, Array, int], Details] = lambda data, genes, trait: Details()


class Method(ABC):
    """A test's settings. Subclasses are frozen dataclasses.

    `inputs`, `schema` and `variant_fields` declare what else it takes and gives.
    """

    name: ClassVar[str]
    # Which of the arguments "consequence" (which it then needs), "weights" and "prior_effect" it takes.
    inputs: ClassVar[tuple[str, ...]] = ()
    may_lack_p_value: ClassVar[bool] = False  # whether a log P of NaN means "nothing to test", not a failure
    weight: ClassVar[float] = 1.0  # in the combination of the methods' P values
    overrules: ClassVar[bool] = False  # whether its P, where it has one, is the row's
    variant_fields: ClassVar[tuple[str, ...]] = ()

    def schema(self, score_names: tuple[str, ...]) -> dict[str, pa.DataType | Keyed]:
        """The result fields beside the P value. Raises ValueError if the settings do not suit these scores."""
        return {}

    @abstractmethod
    def fit(self, data: CarrierData, seed: int) -> Fit:
        """Test each gene against each trait. What it gives where no carrier has the trait is not used."""

    def log_p(self, data: CarrierData, seed: int) -> Array:
        """That of `fit`, for a method that can give it sooner alone."""
        return self.fit(data, seed).log_p

    def without_each(self, data: CarrierData, seed: int) -> Array | None:
        """(variants,) roughly, log P without each variant of one gene and trait. None has each fitted again."""
        return None
