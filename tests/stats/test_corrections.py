import numpy as np
import pytest

from bench.stats import holm, signflip
from bench.stats.comparison import LOOKS


def test_holm_keeps_the_order_given():
    assert holm.holm([0.5, 0.001, 0.2]) == pytest.approx([0.5, 0.003, 0.4])
    assert holm.holm([0.04, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.12, 1, 1])
    assert holm.holm([]) == []


def test_thresholds_give_the_verdicts_of_the_adjusted_values():
    for p_values in np.random.default_rng(0).uniform(0, 0.06, (200, 4)):
        by_threshold = p_values <= holm.thresholds(p_values)
        assert by_threshold.tolist() == [p <= 0.05 for p in holm.holm(p_values)]


def test_seven_comparisons_are_hopeless_on_eight_seeds():
    assert holm.warnings(6, 8) == []  # 6 * 2/256 = 0.047
    (warning,) = holm.warnings(7, 8)
    assert warning.code == "underpowered"
    assert "none can be significant" in warning.message
    assert "9 seeds would do" in warning.message


def test_the_looks_spend_five_percent_and_each_can_reject():
    assert sum(alpha for _, alpha in LOOKS) <= 0.05 + 1e-12
    for seeds, alpha in LOOKS:
        assert signflip.p_value(np.ones(seeds)) <= alpha
        assert seeds <= signflip.EXACT_PAIRS
