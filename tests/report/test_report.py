import html
import itertools
import json
import re
import subprocess
import sys

import pyarrow as pa
import pytest

from hail_bayesrvat import report
from hail_bayesrvat.formats.matching import Side, report_match
from hail_bayesrvat.plot.numbers import format_effect
from tests.formats.made_results import (
    ODD_GENE,
    ODD_SCORE,
    ODD_TRAIT,
    as_table,
    made_file,
    made_results,
    made_row,
    made_rows,
)
from tests.report.reading import element, in_browser, table, text_of

# Chooses the second trait and the second gene, as a reader would.
CHOOSE = 'for (const menu of [trait, gene]) { menu.selectedIndex = 1; menu.dispatchEvent(new Event("change")); }'
# Writes where the Manhattan plot's names are, on a phone's screen.
MEASURE = """
document.body.style.width = "340px"; trait.dispatchEvent(new Event("change"));
const boxes = (kind) => [...manhattan.querySelectorAll(kind)].map((text) => text.getBoundingClientRect());
document.title = JSON.stringify([".gtitle", ".annotation-text", ".xtick text"].map(boxes));
"""
EFFECT = "Effect per allele (95% interval)"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    report.write(made_file(folder / "results.parquet", made_rows(200)), folder / "report.html")
    return folder / "report.html"


@pytest.fixture
def rendered(tmp_path):
    def render(rows, *, options=None, **changes):
        return report.render(made_file(tmp_path / "results.parquet", rows, **changes), **options or {})

    return render


def shown_classes(drawn):
    return table(drawn.partition('<div class="facts">')[2], "classes")


def test_the_page_names_the_top_genes_and_what_was_left_out(page):
    text = page.read_text()
    assert "398 tests of 199 genes and 2 traits" in text
    first, second, *rest = table(text, "top")
    assert first == {
        "Gene": " ".join(ODD_GENE.split()),
        "Trait": ODD_TRAIT,
        "Best mask": "pLoF",
        "P": "* 1.0e-400",
        EFFECT: "OR 1.25 (1.10 to 1.40)",
        "Variants": "1",
        "Carriers": "300",
        "Case carriers": "40",
        "Likeliest architecture": "few (0.70)",
        "P, bayesrvat": "1.0e-400",
        "P, bf": "1.0e-200",
        "P, series": "4.6e-134",
    }
    assert (second[EFFECT], second["Case carriers"], len(rest)) == ("+1.25 SD (+1.10 to +1.40)", "", 48)
    for reason, count in (("missing covariate", "12"), ("synonymous", "3,456"), ("no_carriers", "2")):
        assert f'<td>{reason}</td><td class="number">{count}</td>' in text
    assert "A negative importance does not mean protection" in text


def test_hits_are_genes_and_traits_whatever_the_order_of_the_rows(rendered, tmp_path):
    # With two masks and two traits, the levels are 10^-5.90 and 10^-6.20.
    strengths = {1: (9.0, 8.0), 2: (1.0, 6.0), 3: (5.8, 5.7), 4: (0.5, None)}
    rows = [made_row(gene, own[mask], mask="ab"[mask]) for mask in (0, 1) for gene, own in strengths.items()]
    text = rendered([*rows, made_row(1, 7.0, "disease", "a")], rows_in_a_group=2)
    assert text_of(element(text, "p", "overview")) == (
        "8 tests of 4 genes and 2 traits, with up to 2 masks a gene. "
        "3 pairs of a gene and a trait at the exome-wide level, and 2 at the study-wide level."
    )
    assert [(row["Gene"], row["Best mask"], row["P"]) for row in table(text, "top")] == [
        ("G1", "a", "* 1.0e-9"),
        ("G1", "a", "* 1.0e-7"),
        ("G2", "b", "1.0e-6"),
        ("G3", "a", "1.6e-6"),
        ("G4", "a", "0.32"),
    ]
    assert element(text, "table", "top").count("significant") == 3
    assert [row["Exome-wide genes"] for row in table(text, "traits")] == ["2", "1"]
    best = report.top_tests(tmp_path / "results.parquet", 3)
    assert [(test.gene, test.phenotype) for test in best] == [
        ("G1 a", "height"),
        ("G1 a", "disease"),
        ("G2 b", "height"),
    ]


def test_an_effect_in_the_traits_own_units_says_so(rendered):
    text = rendered([made_row(1, 9.0, effect_unit="trait units", effect_lower=-1234.5)])
    assert table(text, "top")[0][EFFECT] == "+1.25 trait units (−1,234 to +1.40)"
    assert list(shown_classes(text)[0].values()) == ["pLoF", "300", "+2.00 trait units (+1.50 to +2.50)"]


def test_the_log_names_no_person(rendered, caplog):
    report_match("samples", 6, (Side("the genotypes", 9, "HG001"), Side("people.tsv", 9, "O'Neil")), hints=["Why?"])
    text = rendered([made_row(1, 1.0)], notes=[{"warning": True, "text": caplog.messages[-1]}])
    assert "Only in people.tsv: [withheld]. Why?" in text and "HG001" not in text and "Neil" not in text


def test_format_1_keeps_its_meanings(rendered):
    rows = as_table([made_row(1, 9.0, "disease")])
    rows = rows.drop_columns([name for name in rows.column_names if name.startswith("effect")])
    text = rendered(rows, format_version=1)
    assert EFFECT not in table(text, "top")[0]
    assert shown_classes(text) == [{"Class, in pLoF": "pLoF", "Carriers": "300", "Case carriers": "40"}]
    assert "OR 2.00 (1.50 to 2.50). This rests on the prior, and is not the pLoF carriers' own effect" in text
    assert "These PIPs are at a fixed prior" in text


@pytest.mark.parametrize("rows", [[], [made_row(1, None)]])
def test_a_run_without_p_values_says_so(rendered, rows):
    assert "No test has a P value" in rendered(rows)


def test_a_hail_table_gives_the_same_page(hail_session, rendered):
    assert report.render(made_results(9)) == rendered(made_rows(9))


def test_a_file_needs_neither_hail_nor_the_slow_libraries(page):
    program = (
        "import sys; from hail_bayesrvat import formats, report; path = sys.argv[1]; report.render(path);"
        "formats.write_results_tsv(path, path + '.tsv'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, page.with_name("results.parquet")], text=True)
    assert {"hail", "pyspark", "torch", "scipy.stats", "plotly.basedatatypes"} & set(loaded.split()) == set()


def test_a_browser_draws_the_plots_and_names_stay_text(page):
    drawn = in_browser(page)
    for plot in drawn.split('class="js-plotly-plot"')[1:]:
        assert re.search('class="point[ "]', plot)
    assert drawn.count('class="js-plotly-plot"') == 9
    assert f"{html.escape(ODD_SCORE)}</text>" in drawn
    assert list(shown_classes(drawn)[0].values()) == ["pLoF", "300", "40", "OR 2.00 (1.50 to 2.50)"]
    assert f"<td>{html.escape(ODD_GENE, quote=False)}</td>" in drawn
    assert f"{html.escape(ODD_TRAIT)}, 199 tests</tspan>" in drawn
    assert "<title>Gene-based rare variant tests</title>" in drawn
    assert "<img" not in re.sub(r'="[^"]*"', "", drawn)


def test_choosing_a_trait_and_a_gene_redraws(page):
    drawn = in_browser(page, CHOOSE)
    assert drawn.count("height, 199 tests</tspan>") == 2
    assert drawn.count("height, 50 tests</tspan>") == 3
    assert drawn.count("pLoF, height</tspan>") == 3
    assert list(shown_classes(drawn)[0].values()) == ["pLoF", "300", "+2.00 SD (+1.50 to +2.50)"]


def test_names_of_neighbouring_hits_do_not_overlap_on_a_narrow_screen(tmp_path):
    rows = [made_row(gene, 20.0 if gene % 22 == 5 else 1.0, gene_symbol=f"WWWMMM{gene}" * 3) for gene in range(300)]
    # Chromosomes 13 to 22 have one gene each.
    rows = [row for gene, row in enumerate(rows) if gene < 22 or gene % 22 < 12]
    report.write(made_file(tmp_path / "results.parquet", rows), tmp_path / "report.html")
    (title,), names, ticks = json.loads(element(in_browser(tmp_path / "report.html", MEASURE), "title", ""))
    ticks = [box for box in ticks if box["width"]]
    assert len(names) == 12 and 10 < len(ticks) < 22
    for boxes in (names, ticks):
        assert all(one["right"] <= following["left"] for one, following in itertools.pairwise(boxes))
    assert title["bottom"] <= min(name["top"] for name in names)


@pytest.mark.parametrize(
    ("neg_log10_p", "text"), [(0, "1.0"), (1.30103, "0.050"), (5.0001, "1.0e-5"), (500.5, "3.2e-501"), (None, "NA")]
)
def test_p_values_are_written_from_their_logarithm(neg_log10_p, text):
    assert report.format_p(neg_log10_p) == text


@pytest.mark.parametrize(
    ("effect", "text"),
    [(("odds ratio", 99.96, 0.0123, 4567.8), "OR 100 (0.0123 to 4,568)"), (("SD", -2e-5), "−2.00e-05 SD")],
)
def test_effects_have_three_digits(effect, text):
    assert format_effect(*effect) == text


def test_several_masks_are_judged_by_the_p_of_the_whole_gene(rendered):
    # Gene 2 misses the level shared between two masks, 10^-5.90. Gene 3 is strong only in its control.
    strengths = {1: (4.0, 1.0, 4.0), 2: (5.7, 0.1, 5.7), 3: (1.0, 9.0, 1.0), 4: (None, 8.0, None)}
    rows = [made_row(gene, own[i], mask=mask) for gene, own in strengths.items() for i, mask in enumerate(["a", "syn"])]
    whole = pa.array([own[2] for own in strengths.values() for _ in range(2)])
    tests = as_table(rows).append_column("gene_neg_log10_p", whole)
    text = rendered(tests)
    assert [(row["Gene"], row["P, whole gene"], row["Best mask"]) for row in table(text, "top")] == [
        ("G2", "2.0e-6", "a"),
        ("G1", "1.0e-4", "a"),
        ("G3", "0.10", "syn"),
        ("G4", "NA", "syn"),
    ]
    assert element(text, "table", "top").count("significant") == 1
    assert "1 pair of a gene and a trait" in text_of(element(text, "p", "overview"))
    assert "Cauchy combination of its masks" in text and "/ 2 masks" not in text


def test_a_recessive_effect_is_not_called_per_allele(rendered):
    page = rendered([made_row(1, 9.0)], settings='{"inheritance": "recessive"}')
    assert "per allele" not in page.lower()
    assert "With both copies hit" in page
