"""`run` on genotype files, which needs no Hail."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from hail_bayesrvat.cli import main, outputs
from tests.cohort_files import SIZE, CohortFiles, N, assert_as_expected
from tests.readers.made import write_bed

WITHOUT_HAIL = """
import sys
from hail_bayesrvat.cli import main
status = main(sys.argv[1:])
sys.exit(status or sorted({"hail", "hailtop", "pyspark", "py4j"} & set(sys.modules)) or 0)
"""


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return CohortFiles(tmp_path_factory.mktemp("cohort"))


def run(cohort, genotypes, out, *further):
    return main(cohort.arguments(genotypes, out, "--cores", 1, *further))


def rows_in(folder):
    return pq.read_table(folder / "results.parquet").to_pylist()


def test_several_files_give_one_table_and_one_report_without_java(cohort, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"} | {"PATH": str(tmp_path)}
    command = [sys.executable, "-c", WITHOUT_HAIL, *cohort.arguments(cohort.write("pgen"), tmp_path, "--cores", 2)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {path.name for path in tmp_path.iterdir()} == set(outputs.NAMES) - {"results.ht"}
    assert_as_expected(rows_in(tmp_path), cohort.expected())
    assert done.stdout.splitlines()[1].split()[:2] == ["G0", "level"]
    assert len((tmp_path / "results.tsv").read_text().splitlines()) == 13
    assert "G0" in (tmp_path / "report.html").read_text()


def lists(folder):
    """The four options, and the people and the variants that they leave."""
    files = {
        "keep": [f"f{i} s{i}" for i in range(100, N)],
        "remove": [f"s{i}" for i in range(0, 300, 2)],
        "extract": [f"v{j}" if j % 2 else f"chr1_{j + 1}_A_G" for j in range(5 * SIZE)],
        "exclude": ["v3", "1:8:A:G", "v80"],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    people = [i for i in range(100, N) if i % 2 or i >= 300]
    return [part for name in files for part in (f"--{name}", str(folder / name))], people, np.r_[:3, 4:7, 8 : 5 * SIZE]


def test_keep_remove_extract_and_exclude(cohort, tmp_path):
    options, people, variants = lists(tmp_path)
    assert run(cohort, cohort.write("bed"), tmp_path / "out", *options) == 0
    assert_as_expected(rows_in(tmp_path / "out"), cohort.expected(people, variants))
    settings = json.loads((tmp_path / "out" / "settings.json").read_text())
    assert settings["people_left_out"] == {"not in --keep": 100, "in --remove": 100}
    assert settings["genotypes_left_out"] == {"not in --extract": SIZE, "in --exclude": 2}


@pytest.mark.parametrize("by_name", [False, True])
def test_swapped_alleles_are_refused_with_the_fix(cohort, tmp_path, capsys, by_name):
    further = ["--ref-first"]
    if by_name:
        named = cohort.variants.assign(variant=[f"v{j}" for j in range(len(cohort.variants))])
        named.to_csv(tmp_path / "named.csv", index=False)
        further += ["--annotations", tmp_path / "named.csv"]
    assert run(cohort, cohort.write("bgen"), tmp_path / "out", *further) == 1
    error = capsys.readouterr().err.partition("error: ")[2]
    assert "swapped" in error and "--ref-first" in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"first": 1000, "people": range(1, N + 1)}, "bed_3.bed lacks 1 samples of .*bed_1.bed, such as 's0'"),
        ({"first": 5}, "several rows for chr1:6:A:G"),
    ],
)
def test_files_that_do_not_fit_together_are_named(tmp_path, capsys, labels, message):
    cohort = CohortFiles(tmp_path)
    write_bed(tmp_path / "bed_3", cohort.copies[:2], **labels)
    assert run(cohort, cohort.write("bed"), tmp_path / "out") == 1
    assert re.search(message, capsys.readouterr().err)


def test_a_variant_that_is_left_out_counts_once_however_many_genes_have_it(cohort, tmp_path):
    rows = cohort.variants.copy()
    rows.loc[:2, "consequence"] = "synonymous"
    pd.concat([rows, rows.assign(gene=rows.gene + "b")]).to_csv(tmp_path / "twice.csv", index=False)
    assert run(cohort, cohort.write("bed"), tmp_path / "out", "--annotations", tmp_path / "twice.csv") == 0
    recorded = json.loads((tmp_path / "out" / "settings.json").read_text())
    assert recorded["variants_left_out"] == {"synonymous": 3, "above max_af": 1}
    found = {(row["gene_id"], row["phenotype"]): row["neg_log10_p"] for row in rows_in(tmp_path / "out")}
    assert all(value == pytest.approx(found[gene[:2], trait], abs=1e-4) for (gene, trait), value in found.items())


def test_min_count_hides_small_counts_in_every_file(cohort, tmp_path):
    assert run(cohort, cohort.write("bed"), tmp_path, "--min-count", 30) == 0
    rows, expected = rows_in(tmp_path), cohort.expected()
    assert [row["p_value"] for row in rows] == pytest.approx(expected.p_value.tolist(), rel=1e-3)
    assert min(map(min, expected["variants.allele_count"])) < 30
    assert not pd.read_csv(tmp_path / "variants.tsv", sep="\t").allele_count.between(1, 29).any()
    assert json.loads((tmp_path / "settings.json").read_text())["samples_left_out"] == {"missing covariate": None}


def test_an_earlier_runs_hail_table_does_not_outlive_it(cohort, tmp_path):
    (tmp_path / "results.ht").mkdir()
    (tmp_path / "settings.json").write_text('{"command_line": {}}')
    assert run(cohort, cohort.write("bed"), tmp_path, "--overwrite", "--details-below", 0) == 0
    assert not (tmp_path / "results.ht").exists()
