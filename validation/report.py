"""What a check returns."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binom

from benchmarks.pages import markdown

COLOURS = {
    "default": "#000000",
    "series": "#7B3294",
    "bayesrvat": "#D55E00",
    "bf": "#0072B2",
    "plof": "#009E73",
    "acat_conseq": "#E69F00",
    "acat_multi": "#CC79A7",
    "burden": "#999999",
    "skat": "#56B4E9",
    "skat_o": "#1B4F72",
    "acat_v": "#8C6D31",
}


@dataclass
class Outcome:
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    criteria: dict[str, bool] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    brief: dict[str, dict] = field(default_factory=dict)  # rows for the manual, in place of the first table

    def add_size(self, design, p_values, alphas, shown="default"):
        """Every method's size is tabled and judged, and the manual has one's, where five tests or more are expected."""
        ratios, too_high = size_ratios(p_values, alphas)
        self.tables[f"{design}: size / alpha, in {len(p_values):,} tests"] = ratios.round(2)
        self.criteria[f"{design}: no size is above 1.2 alpha {too_high or ''}".strip()] = not too_high
        count = p_values[shown].count()
        self.brief[design] = {"Tests": count} | {
            f"{alpha:g}": f"{ratio:.2f}" for alpha, ratio in ratios.loc[shown].items() if alpha * count >= 5
        }

    def for_the_manual(self, name, share):
        failed = "; ".join(criterion for criterion, met in self.criteria.items() if not met)
        table = pd.DataFrame(self.brief).T if self.brief else pd.DataFrame(next(iter(self.tables.values())))
        return markdown(table, f"`{name} --share {share:g}`" + (f". **Not met:** {failed}." if failed else ""))


def size_ratios(p_values, alphas):
    """Size / alpha for each column, and the cells above 1.2 by more than chance allows.

    The allowance is the count that a true size of 1.2 alpha exceeds once in 5,000 times: a run has some 300 cells.
    """
    counts = pd.DataFrame({alpha: (p_values <= alpha).sum() for alpha in alphas})
    tested = p_values.notna().sum()
    allowed = pd.DataFrame({alpha: binom.isf(2e-4, tested, 1.2 * alpha) for alpha in alphas}, counts.index)
    too_high = (counts > allowed).stack()
    return counts.div(tested, axis=0) / list(alphas), list(too_high.index[too_high])
