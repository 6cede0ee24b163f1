import re

import numpy as np
import pandas as pd
import pytest

from validation.crossed import Exome
from validation.genealogy import People
from validation.meta import command

N = 6000


@pytest.fixture(scope="module")
def meta(tmp_path_factory):
    """Of the first half of the people and a later half that shares some of them."""
    folder, random = tmp_path_factory.mktemp("overlap"), np.random.default_rng(0)
    exome = Exome(folder, People.of(N, 0, random), random, 300)
    traits = exome.traits(["normal", "1:10"], 2) | {"acted_on": exome.liability() + 3 * exome.burden}
    ids = pd.Index([f"s{i}" for i in range(N)], name="IID")
    table = exome.people.covariates.assign(**traits).set_index(ids)

    def summarize(name, first):
        table[first : first + N // 2].to_csv(folder / "people.csv")
        files = "--genotypes", folder / "cohort0.pgen", "--annotations", folder / "genes.csv", "--kinship", "none"
        people = "--phenotypes", folder / "people.csv", "--phenotype-columns", *traits, "--covariate-columns", "pc1,pc2"
        command("summarize", *files, *people, "--out", folder / name, "--overwrite")
        return folder / name

    def run(n_shared, *options):
        summaries = early, summarize("late", N // 2 - n_shared)
        command(
            "meta", "--summaries", *summaries, "--methods", "plof", "--out", folder / "out", "--overwrite", *options
        )

    early = summarize("early", 0)
    return run


def test_cohorts_without_shared_people_pass_although_a_gene_acts_in_both(meta):
    meta(0)


@pytest.mark.parametrize("trait", ["normal_0", "1:10_1"])
def test_cohorts_that_share_a_fifth_of_their_people_are_refused(meta, trait):
    with pytest.raises(RuntimeError, match="early and late seem to share people") as refusal:
        meta(N // 10, "--phenotype-columns", trait)
    # A shared person's score is doubled, so it has the variance 4 where 2 is assumed.
    assert int(re.search(r"adds (\d+)%", str(refusal.value))[1]) == pytest.approx(20, abs=7)
