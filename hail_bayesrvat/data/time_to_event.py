"""A trait of two or three columns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TimeToEvent:
    """A trait for Cox's model, of column expressions or of arrays.

    Example: ``y={"cad": TimeToEvent(mt.age_at_exit, mt.had_cad, entry=mt.age_at_recruitment)}``

    time
        When the event happened, or else when follow-up ended. 0 or more.
    event
        1 or true where it happened, and 0 or false where follow-up ended first.
    entry
        When follow-up began, on the same clock. Without it, everyone is at risk from the start.

    A negative time, an event other than 0 or 1, and a time before the entry are refused. A person with a missing value,
    or whose time equals their entry, is left out of the trait. With under 10 events its status is "too_few_cases".
    """

    time: Any
    event: Any
    entry: Any = None

    @property
    def columns(self) -> list[Any]:
        """In the order that the null models take."""
        return [self.event, self.time] + ([] if self.entry is None else [self.entry])
