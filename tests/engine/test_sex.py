import numpy as np
import pytest

from tests.oracles import assert_size
from validation.crossed import Exome
from validation.genealogy import People

WITHOUT_SEX = "--covariate-columns", "age", "pc1", "pc2"


@pytest.fixture(scope="module")
def on_x(tmp_path_factory):
    random = np.random.default_rng(0)
    return Exome(tmp_path_factory.mktemp("x"), People.of(6000, 0, random), random, 100, ["X"])


def test_a_trait_that_differs_by_sex_is_refused_on_x_until_sex_is_a_covariate(on_x):
    traits = on_x.traits(["normal"], 4, 1.2 * on_x.people.male)
    with pytest.raises(RuntimeError, match="normal_0 differs between the male and the female carriers"):
        on_x.results(traits, *WITHOUT_SEX)
    assert_size(on_x.results(traits).default, (0.05, 0.01))


def test_sex_is_not_needed_for_a_trait_that_is_free_of_it_or_of_one_sex(on_x):
    male, y = on_x.people.male, on_x.liability()
    traits = {"adjusted": y - np.where(male, y[male].mean(), y[~male].mean()), "males": np.where(male, y, np.nan)}
    assert set(on_x.results(traits, *WITHOUT_SEX).phenotype) == set(traits)


def test_a_real_effect_that_is_twice_as_large_in_males_is_not_refused(tmp_path):
    random = np.random.default_rng(0)
    gene = Exome(tmp_path, People.of(6000, 0, random), random, 1, ["X"])
    assert gene.results({"y": gene.liability() + 5 * gene.burden}).default.item() < 1e-20
