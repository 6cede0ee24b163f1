"""How well two sides of a join agree. No join passes without saying so."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

logger = logging.getLogger(__name__)

MIN_MATCH = 0.1
_WARN_BELOW = 0.9


@dataclass(frozen=True)
class Side:
    """One side of a join. `example` is an item that found no partner, if there is one."""

    name: str
    count: int
    example: str | None


def report_match(
    items: str, matched: int, sides: tuple[Side, Side], *, hints: Sequence[str] = (), min_match: float = MIN_MATCH
) -> None:
    """Log a join, and refuse one that matches nothing or less than `min_match` of its smaller side.

    The smaller side counts because one chromosome's genotypes rightly match little of an exome's annotations.

    Under 0.9 there is a warning, as there is for swapped alleles, another build, or ids that lost their zeros.
    """
    if not 0 <= min_match <= 1:
        raise ValueError(f"min_match is a share between 0 and 1, not {min_match}")
    counts = " and ".join(f"{side.count:,} in {side.name}" for side in sides)
    examples = [f"Only in {side.name}: {side.example!r}, for example." for side in sides if side.example is not None]
    message = " ".join([f"{matched:,} {items} matched, of {counts}.", *examples, *hints])
    if matched == 0:
        raise ValueError(message)
    share = matched / min(side.count for side in sides)
    if share < min_match:
        raise ValueError(f"Only {message} If so few are expected, lower min_match (--min-match).")
    logger.log(logging.WARNING if hints or share < _WARN_BELOW else logging.INFO, message)


def side_of(name: str, own: Collection[str], other: Collection[str]) -> Side:
    """The side that holds the ids `own`. `other` should be a set or a dict."""
    return Side(name, len(own), min((item for item in own if item not in other), default=None))


def log_left_out(items: str, left_out: dict[str, int]) -> dict[str, int]:
    """Log the counts that are not zero, and return them."""
    counts = {reason: int(count) for reason, count in left_out.items() if count}
    if counts:
        logger.info("%s left out: %s.", items, "; ".join(f"{reason}: {count:,}" for reason, count in counts.items()))
    return counts
