"""Counts, P values and effects, as text."""

import math

ODDS_RATIO = "odds ratio"
RATIOS = {ODDS_RATIO: "OR", "hazard ratio": "HR"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_p(neg_log10_p: float | None) -> str:
    """A P value to two digits, also where it is too small for a float."""
    if neg_log10_p is None:
        return "NA"
    if neg_log10_p < 3:
        return f"{10**-neg_log10_p:#.2g}"
    exponent = math.floor(-neg_log10_p)
    mantissa, _, carry = f"{10 ** (-neg_log10_p - exponent):.1e}".partition("e")
    return f"{mantissa}e{exponent + int(carry)}"


def format_level(level: float) -> str:
    """A threshold for P, such as 1.25e-6."""
    return f"{level:.3g}".replace("e-0", "e-")


def format_effect(unit: str, effect: float, lower: float | None = None, upper: float | None = None) -> str:
    """Such as "OR 12.0 (5.10 to 28.2)" or "+0.520 SD (+0.310 to +0.730)"."""

    def number(value: float) -> str:
        sign = "" if unit in RATIOS else "+"
        text = f"{value:{sign},.0f}" if 99.95 <= abs(value) < 1e7 else f"{value:{sign}#.3g}"
        return text.replace("-", "−", value < 0)

    estimate = f"{RATIOS[unit]} {number(effect)}" if unit in RATIOS else f"{number(effect)} {unit}"
    return estimate if lower is None or upper is None else f"{estimate} ({number(lower)} to {number(upper)})"


def per(recessive: bool) -> str:
    """What an effect is of."""
    return "With both copies hit" if recessive else "Per allele"
