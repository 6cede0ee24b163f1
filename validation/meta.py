"""Meta-analysis through the commands, against pooling the people."""

import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.regenie import bed_rows, write_table
from hail_bayesrvat import ArrayTest
from hail_bayesrvat.cli import main
from hail_bayesrvat.formats.results import ResultFile
from hail_bayesrvat.methods import DEFAULT_METHODS
from hail_bayesrvat.simulate import Cohort

from .designs import background, cases, p_values
from .power import THRESHOLD
from .report import Outcome

METHODS = (*DEFAULT_METHODS, "plof", "burden", "skat")
KINDS = ("quantitative", "1:10", "1:100")
# For each population, its people's chances of being in each cohort; and the cohorts' relative shares of cases.
_MEMBERSHIP = np.array([[0.8, 0.17, 0.03], [0.2, 0.7, 0.1], [0.05, 0.1, 0.85]])
_CASE_SHARES = np.array([0.5, 1.2, 3.0])


def command(*arguments):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        status = main([*map(str, arguments), "--cores", "1", "--traceback"])
    if status:
        raise RuntimeError(said.getvalue())
    return said.getvalue()


def write_cohort(folder, genes, traits, covariates, people=slice(None)):
    """Variant j of them all is at 1:{j + 1}:A:G. Returns the options of `run` and `summarize` for these files."""
    folder.mkdir()
    table = pd.DataFrame(traits).astype(float).join(pd.DataFrame(covariates).add_prefix("c")).iloc[people]
    ids = pd.DataFrame(dict.fromkeys(("FID", "IID"), "s" + table.index.astype(str)), table.index)
    ids.join(table).to_csv(folder / "people.csv", index=False, float_format="%.6g")
    write_table(folder / "g.fam", ids.assign(father=0, mother=0, sex=0, trait=-9))
    with open(folder / "g.bed", "wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        bed.writelines(bed_rows(gene.genotypes[people].tocoo()) for gene in genes)
    parts = (
        pd.DataFrame({"gene": f"G{number:05}", "consequence": gene.consequence, **gene.scores})
        for number, gene in enumerate(genes)
    )
    rows = pd.concat(parts, ignore_index=True)
    rows.insert(0, "variant", [f"1:{position}:A:G" for position in rows.index + 1])
    rows.to_csv(folder / "genes.csv", index=False)
    sites = {"contig": 1, "id": rows.variant, "cm": 0, "position": rows.index + 1, "alt": "G", "ref": "A"}
    write_table(folder / "g.bim", pd.DataFrame(sites))
    files = ("--genotypes", folder / "g.bed", "--annotations", folder / "genes.csv")
    return (
        *files,
        "--phenotypes",
        folder / "people.csv",
        "--phenotype-columns",
        *traits,
        "--covariate-columns",
        *table.columns[len(traits) :],
    )


def read_p_values(folder):
    results = ResultFile(str(folder / "results.parquet"))
    names = {"p_value": "default"} | {f"{method}.p_value": method for method in results.methods}
    return results.read(["gene_id", "phenotype", *names]).to_pandas().rename(columns=names).set_index(results.key)


def meta_p_values(genes, traits, covariates, member, methods=METHODS):
    """By gene and trait. `member` is each person's cohort."""
    with tempfile.TemporaryDirectory() as name:
        folder, summaries = Path(name), []
        for cohort in np.unique(member):
            files = write_cohort(
                folder / f"files_{cohort}", genes, traits, covariates, np.flatnonzero(member == cohort)
            )
            summaries.append(folder / f"cohort_{cohort}")
            command("summarize", *files, "--kinship", "none", "--max-af", 0.05, "--out", summaries[-1])
        further = ("--details-below", 0, "--max-af", 0.01, "--out", folder / "out")
        command("meta", "--summaries", *summaries, "--methods", *methods, *further)
        return read_p_values(folder / "out")


def _members(cohort, random):
    return (random.random((cohort.n_samples, 1)) > _MEMBERSHIP.cumsum(axis=1)[cohort.people["population"]]).sum(axis=1)


def _share_of_cases(kind, member):
    return _CASE_SHARES[member] / _CASE_SHARES[member].mean() / (1 + int(kind[2:]))


def _trait(kind, mean, member, random):
    if kind == "quantitative":
        return (mean + random.normal(size=len(mean))) * (1 + member) + 5 * member  # each cohort has its own units
    y, share = np.zeros(len(mean), bool), _share_of_cases(kind, member)
    for cohort in np.unique(member):
        y[member == cohort] = cases(mean[member == cohort], share[member == cohort][0], random)
    return y


def meta_size(options):
    """Three cohorts of about 18,000, 8,000 and 4,000 people. The methods' P values, and that of heterogeneity."""
    cohort, random = (
        Cohort(30_000, mean_variants=30, max_af=0.003, seed=options.seed),
        np.random.default_rng(options.seed),
    )
    member, outcome = _members(cohort, random), Outcome()
    genes = [cohort.gene(number) for number in range(max(int(1600 * options.share), 10))]
    for kind in KINDS:
        traits = {f"y{i}": _trait(kind, background(cohort), member, random) for i in range(64)}
        found = meta_p_values(genes, traits, cohort.covariates, member)
        outcome.add_size(kind, found, (0.05, 0.01, 1e-3, 1e-4))
    return outcome


def meta_power(options):
    """Cohorts of about 60,000, 27,000 and 13,000. Nine in ten pLoF variants act, and the top missense ones often."""
    cohort, random = Cohort(100_000, mean_variants=150, seed=options.seed), np.random.default_rng(options.seed)
    member, found, count = _members(cohort, random), {}, max(int(40 * options.share), 2)
    genes, burdens = [], []
    for gene in map(cohort.gene, range(10**6)):
        chance = np.where(gene.consequence == "pLoF", 0.9, 0.6 * expit(2 * gene.scores["score_01"] - 2))
        if (burden := gene.genotypes @ (random.random(len(chance)) < chance)).sum() >= 60:
            genes.append(gene)
            burdens.append(burden)
        if len(genes) == 10 * count:
            break
    for kind in KINDS:
        # Ten genes act on each trait. Their effect gives a test that knows it a noncentrality of about 45.
        variance = 1 if kind == "quantitative" else _share_of_cases(kind, member)
        sizes = [np.sqrt(45 / (burden**2 * variance).sum()) for burden in burdens]
        effects = [
            burden * (size if kind == "quantitative" else np.log1p(1.3 * size))
            for burden, size in zip(burdens, sizes, strict=True)
        ]
        traits = {
            f"y{i:02}": _trait(kind, background(cohort) + sum(effects[10 * i : 10 * i + 10]), member, random)
            for i in range(count)
        }
        acting = [(f"G{gene:05}", f"y{gene // 10:02}") for gene in range(len(genes))]
        meta, pooled = meta_p_values(genes, traits, cohort.covariates, member, DEFAULT_METHODS).loc[acting], []
        covariates = np.column_stack([cohort.covariates, member[:, None] == [1, 2]])
        for i, y in enumerate(traits.values()):
            test = ArrayTest((y - 5 * member) / (1 + member) if kind == "quantitative" else y, covariates)
            pooled.append(p_values(test, genes[10 * i : 10 * i + 10], DEFAULT_METHODS))
        for name, values in (("meta", meta[["default", *DEFAULT_METHODS]]), ("pooled", pd.concat(pooled))):
            found[kind, name] = 100 * (values < THRESHOLD).mean()
    table = pd.DataFrame(found).T
    criteria = {
        f"{kind}: within 3 points of pooling": table.default[kind, "meta"] >= table.default[kind, "pooled"] - 3
        for kind in KINDS
    }
    return Outcome({f"power (%), in {len(genes)} genes": table.round(1)}, criteria)
