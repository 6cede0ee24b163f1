"""What the docstring of `gene_test` says that each kind of input gets, by every way in."""

import hail as hl
import numpy as np
import pytest

from hail_bayesrvat import ArrayTest
from hail_bayesrvat.cli import main
from hail_bayesrvat.engine.record import read_scaling
from tests.spark import routes
from tests.spark.made import CLASSES, N, by_key

ROUTES = (routes.entries, routes.kept, routes.vds, routes.command_line)
UNTESTED = {"few": "too_few_cases", "flat": "null_model_failed", "separated": "null_model_failed"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def traits(made):
    random, in_c = np.random.default_rng(1), made.dosages[:, 23:35].any(axis=1)
    return {
        **made.people[["ldl", "t2d"]].to_dict("series"),
        "skewed": np.exp(2 * random.normal(size=N)),
        "zero_inflated": random.exponential(size=N) * (random.random(N) < 0.2),
        "all_carriers_cases": 1.0 * (in_c | (random.random(N) < 0.2)),
        "no_carrier_a_case": 1.0 * (~in_c & (random.random(N) < 0.2)),
        "few": 1.0 * (np.arange(N) < 3),
        "flat": np.full(N, 2.5),
        "separated": 1.0 * (made.pcs[:, 0] > 0),
    }


@pytest.fixture(scope="module")
def matrix(made, traits):
    """`Made`, with the traits above, redundant covariates, and a gene of one variant that one person carries."""
    mt = made.matrix
    columns = {name: hl.literal(values.tolist())[mt.col_idx] for name, values in traits.items()}
    mt = mt.annotate_cols(**columns, pc1=mt.pcs[0], pc2=mt.pcs[1], one=1, months=12 * mt.age)
    last = mt.row_idx == len(made.genes) - 1
    mt = mt.annotate_rows(gene_id=hl.if_else(last, "ONE", mt.gene_id), last=last)
    mt = mt.annotate_entries(GT=hl.if_else(mt.last & (mt.col_idx == 1), hl.call(0, 1), mt.GT))
    return mt.checkpoint(hl.utils.new_temp_file())


def assert_as_from_arrays(results, made, traits, dosages):
    """The arrays' own results are checked against dense answers in tests/methods."""
    rows, test = by_key(results), ArrayTest(traits, made.covariates)
    scaling = read_scaling(hl.eval(results.score_scaling), ["cadd"], rescale=True)
    classes = np.array([*np.resize(CLASSES, 40), "pLoF"])
    for gene, columns in {**{gene: made.columns_of(gene) for gene in "ABC"}, "ONE": [40]}.items():
        genotypes = dosages[:, columns] if gene != "ONE" else (np.arange(N) == 1)[:, None] * dosages[5, 0] / 2
        expected = test.test(genotypes, classes[columns], {"cadd": made.score[columns]}, score_scaling=scaling)
        for trait, fit in expected.iterrows():
            row = rows[gene, trait]
            assert (row.status, row.n_samples) == (UNTESTED.get(trait, "ok"), fit.n_samples)
            if trait not in UNTESTED:
                found = (row.n_carriers, row.allele_count, row.neg_log10_p, row.bayesrvat.beta)
                wanted = fit[["n_carriers", "allele_count", "neg_log10_p", "bayesrvat.beta"]].tolist()
                assert found == pytest.approx(wanted, rel=1e-4, abs=1e-4), (gene, trait)
    assert rows["S", "ldl"].status == rows["Z", "ldl"].status == "no_variants"
    assert "nan" not in repr(list(rows.values()))


@pytest.mark.parametrize("route", [slow(routes.entries), routes.kept, routes.vds, routes.command_line])
def test_awkward_input_gives_the_result_of_the_clean_arrays(route, matrix, made, traits, tmp_path):
    results = route(matrix, tmp_path, traits=list(traits), covariates=["one", *routes.COVARIATES, "months"])
    assert_as_from_arrays(results, made, traits, made.dosages)
    assert hl.eval(results.samples_left_out) == {"missing covariate": 12}
    assert hl.eval(results.variants_left_out)["synonymous"] == 1


@pytest.mark.parametrize("route", [routes.kept, slow(routes.entries), slow(routes.command_line)])
def test_dosages_count_as_they_are_and_their_background_as_nothing(route, matrix, made, traits, tmp_path):
    copies = matrix.GT.n_alt_alleles() * hl.if_else(matrix.GT.is_haploid(), 2, 1)
    background = hl.if_else(matrix.ldl > 0, 0.04, 0, missing_false=True)
    results = route(
        matrix.annotate_entries(GT=hl.max(0.75 * copies, background, filter_missing=False)), tmp_path, traits=["ldl"]
    )
    assert_as_from_arrays(results, made, {"ldl": traits["ldl"]}, 0.75 * made.dosages)


def test_the_command_line_leaves_out_variants_that_failed_a_filter(matrix, tmp_path):
    failed = hl.case().when(matrix.row_idx < 4, {"LowQual"}).when(matrix.row_idx < 9, {"PASS"}).or_missing()
    matrix.select_rows(filters=failed).distinct_by_row().write(str(tmp_path / "calls.mt"))
    for further, left_out in (([], 4), (["--keep-filtered"], 0)):
        arguments = ["sparsify", "--genotypes", str(tmp_path / "calls.mt"), "--out", str(tmp_path / "kept.mt")]
        assert main([*arguments, "--overwrite", *further]) == 0
        kept = hl.read_matrix_table(str(tmp_path / "kept.mt"))
        assert kept.count_rows() == 41 - left_out
        assert hl.eval(kept.globals).get("genotypes_left_out", {}).get("failed a FILTER", 0) == left_out


def columns(**fields):
    return lambda mt: mt.annotate_cols(**{name: value(mt) for name, value in fields.items()})


REFUSALS = {
    "case codes": (columns(ldl=lambda mt: hl.if_else(mt.age > 65, -9, mt.t2d, missing_false=True)), "-9"),
    "infinite trait": (columns(ldl=lambda mt: mt.ldl / 0), "ldl.* infinite"),
    "infinite covariate": (columns(age=lambda mt: mt.age / 0), "age.* infinite"),
    "no sample left": (
        columns(age=lambda mt: hl.missing(hl.tfloat64)),
        "(no sample is left.*age|age.*leave out everyone)",
    ),
    "unknown label": (lambda mt: mt.annotate_rows(consequence=mt.consequence.replace("LC", "odd")), "nknown.*'odd'"),
    "sample twice": (lambda mt: mt.choose_cols([*range(N), 4]), "(in several columns|2 times in the genotypes)"),
    "variant twice": (
        lambda mt: mt.annotate_rows(gene_id=mt.gene_id.replace("B", "A"), cadd=hl.float64(mt.gene_id == "B")),
        "1:1011.*(more than once|twice)",
    ),
    "no variant passes": (lambda mt: mt.filter_rows(mt.gene_id == "Z"), "no variant passes"),
    "unsplit": (
        lambda mt: mt.key_rows_by("locus", alleles=mt.alleles.append("T")),
        r":10\d\d:A:G:T does not have two.*split_multi",
    ),
    "dosage above 2": (lambda mt: mt.annotate_entries(GT=1.5 * mt.GT.n_alt_alleles()), r"outside \[0, 2\]"),
}
# These two split multi-allelic rows themselves, and a VariantDataset has no dosages.
NOT_MISTAKES = {("unsplit", routes.vds), ("unsplit", routes.command_line), ("dosage above 2", routes.vds)}
QUICK = {("sample twice", routes.vds), ("unsplit", routes.kept), ("dosage above 2", routes.kept)}


@pytest.mark.parametrize(
    ("mistake", "route"),
    [
        (mistake, route) if (mistake, route) in QUICK else slow(mistake, route)
        for mistake in REFUSALS
        for route in ROUTES
        if (mistake, route) not in NOT_MISTAKES
    ],
)
def test_a_mistake_is_refused_in_one_line_that_names_it(mistake, route, matrix, tmp_path):
    damage, message = REFUSALS[mistake]
    with pytest.raises(ValueError, match=message) as refusal:
        route(damage(matrix), tmp_path, traits=["ldl"])
    assert "\n" not in str(refusal.value)
