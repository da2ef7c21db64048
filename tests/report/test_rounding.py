"""A number that rounds across a boundary is written as the numbers beyond it are."""

import pytest

from bench.core.text import number, p_text, with_spread


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("digits", [2, 3, 4, 7])
def test_just_below_a_power_of_ten(sign, digits):
    for exponent in range(-6, digits + 1):
        power = sign * 10.0**exponent
        assert number(power * (1 - 0.3 * 10.0**-digits), digits) == number(power, digits)


@pytest.mark.parametrize(
    ("value", "text"),
    [(999.7, "1,000"), (999.4, "999"), (0.009996, "0.01"), (0.00999, "9.99e-3"), (999_999_999.7, "1e+09")],
)
def test_on_either_side(value, text):
    assert number(value) == text


def test_a_mean_s_digits_follow_the_spread_as_it_is_shown():
    assert with_spread(0.51234, 0.000998) == with_spread(0.51234, 0.001) == "0.512 ± 1.0e-3"


def test_p_shows_its_side_of_the_threshold():
    assert list(map(p_text, [0.0496, 0.05, 0.05004, 0.0078125])) == ["0.0496", "0.05", "0.05004", "0.0078"]
