import pytest

from benchmarks.power import measure_power, smallest_effects

ROWS = 250_000  # with fewer, the two margins differ by little more than the noise of a few runs


@pytest.mark.parametrize(("statistic", "least_gain"), [("mmd", 1.1), ("hsic", 1.7)])
def test_the_sharp_margin_finds_an_effect_that_the_published_one_misses(statistic, least_gain):
    effects = smallest_effects(statistic, ROWS, [0.01], runs=4)
    published, sharp = effects[0.01, "published"], effects[0.01, "sharp"]
    assert published / sharp > least_gain
    between = (published + sharp) / 2
    assert measure_power(statistic, ROWS, between, ROWS // 100, "sharp", runs=4) >= 0.75
    assert measure_power(statistic, ROWS, between, ROWS // 100, "published", runs=4) <= 0.25
