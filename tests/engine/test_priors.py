import pytest

from hail_bayesrvat.engine.priors import read_priors


@pytest.mark.parametrize("given", [{"scores": {"cadd": "0.5"}}, {"architectures": {"few": None}}])
def test_a_weight_must_be_a_number(given):
    with pytest.raises(ValueError, match="which is not a number"):
        read_priors(given, ["cadd"])
