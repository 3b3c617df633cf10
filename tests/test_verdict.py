import numpy as np
import pytest
import scipy

from qlab.evaluation import Tally
from qlab.verdict import judge


def arm(*skills, deaths=1000):
    return [Tally(skill * deaths, deaths) for skill in skills]


def test_it_is_welchs_test_on_logarithms():
    one, other = (10, 30, 20), (150, 400, 900, 300)
    verdict = judge({"a": arm(*one), "b": arm(*other)})
    expected = scipy.stats.ttest_ind(np.log(one), np.log(other), equal_var=False).confidence_interval()
    assert verdict.ratios["a"][1:] == pytest.approx(np.exp(expected), rel=1e-3)
    assert verdict.words == {"a": "worse", "b": "highest"}
    assert judge({"a": arm(*one), "b": arm(*other)}, baseline="a").words == {"a": "baseline", "b": "better"}


def test_long_tests_do_not_outweigh_the_spread_of_seeds():
    verdict = judge({"a": arm(30, 100, 60), "b": arm(70, 210, 120)})
    assert verdict.words["a"] == "within the noise"


def test_seeds_that_agree_by_luck_prove_nothing():
    assert judge({"a": arm(100, 100, deaths=2), "b": arm(200, 200, deaths=1)}).words["a"] == "within the noise"
    assert "never died" in judge({"a": [Tally(640, 0)] * 3, "b": [Tally(0, 32)] * 3}).text


def test_one_seed_gives_no_verdict():
    assert judge({"a": arm(1), "b": arm(1000)}).text.startswith("No verdict")


def test_equal_arms_are_seldom_told_apart():
    random = np.random.default_rng(1)
    alarms = 0
    for _ in range(300):
        skills = random.lognormal(4, 0.7, (6, 5)).round().astype(int)
        alarms += "worse" in judge({str(name): arm(*seeds) for name, seeds in enumerate(skills)}).words.values()
    assert alarms <= 300 * 0.07
