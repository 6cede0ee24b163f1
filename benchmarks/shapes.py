"""gene_test on shapes that nothing was tuned on."""

import hail as hl

from hail_bayesrvat import burden_scores, simulate
from hail_bayesrvat.methods import METHODS

from .measure import measured
from .scans import scan, stored

SIZES = {"small": 1, "usual": 20, "ten times": 200}  # genes of about 100 variants, or what stands for them


def shapes(options):
    """Wall seconds of a warm call on 20,000 people's entries, and of Hail's own read of the largest input."""

    def cohort(genes, **changes):
        return simulate.cohort(20_000, genes, seed=options.seed, **{"mean_variants": 100, **changes})

    plain = {genes: stored(cohort(genes), 100, missing=0.1) for genes in SIZES.values()}

    def with_entries(x):
        return lambda genes: plain[genes].select_entries(GT=x(plain[genes])).checkpoint(hl.utils.new_temp_file())

    def binary(genes):
        return plain[genes].annotate_cols(y=plain[genes].y.map(lambda value: value > 1.645))

    def is_called(mt):
        return (mt.locus.position * 7 + hl.int32(mt.age * 1e4)) % 10 > 0

    cases = {
        "plain": (plain.get, {}),
        "binary, 1:20": (binary, {}),
        "every method": (plain.get, {"methods": list(METHODS)}),
        "every method, binary": (binary, {"methods": list(METHODS)}),
        "100 traits": (plain.get, {"n_traits": 100, "details_below": 1e-4}),
        "leave_one_out": (plain.get, {"leave_one_out": True}),
        "burden_scores": (plain.get, {"call": burden_scores}),
        "25 times the genes, of 2 variants": (lambda genes: stored(cohort(25 * genes, mean_variants=2)), {}),
        "one gene of 150 to 30,000 variants": (lambda genes: stored(cohort(1, gene_sizes={1: 150 * genes})), {}),
        "max_af=0.01": (lambda genes: stored(cohort(genes, max_af=0.01)), {"max_af": 0.01}),
        "100 covariates": (lambda genes: stored(cohort(genes, n_pcs=97)), {}),
        "10% missing calls": (with_entries(lambda mt: hl.or_missing(is_called(mt), mt.GT)), {}),
        "dosages": (with_entries(lambda mt: 0.01 + 0.95 * mt.GT.n_alt_alleles() * mt.age / 70), {}),
    }
    for _ in range(4):
        scan(plain[SIZES["usual"]])
    found = {name: {} for name in cases}
    for name, (make, settings) in cases.items():
        for size, genes in SIZES.items():
            mt = make(genes)
            with measured() as cost:
                scan(mt, **settings)
            found[name][size] = cost.wall
        with measured() as floor:
            mt._force_count_rows()
        found[name]["its floor"] = floor.wall
    return found
