"""The tables of the manual, which the benchmarks and the validation write themselves."""

import re
from pathlib import Path

import pandas as pd

DOCS = Path(__file__).resolve().parents[1] / "docs"


def _cell(value):
    if isinstance(value, tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def markdown(table, caption):
    """A table with its caption."""
    rows = [("", *table.columns), *((label, *row) for label, *row in table.itertuples())]
    head, *body = ("| " + " | ".join(map(_cell, row)) + " |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body, "", caption])


def write_into(page, name, text):
    """Replace what stands between the page's <!--name--> and <!--/name-->. Returns whether it has such a place."""
    place = re.compile(f"(?<=<!--{name}-->\n).*(?=<!--/{name}-->)", re.DOTALL)
    written, count = place.subn(lambda _: f"\n{text}\n", page.read_text(encoding="utf-8"))
    page.write_text(written, encoding="utf-8")
    return bool(count)
