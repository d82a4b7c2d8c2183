import numpy as np
import pytest
from scipy import special

from detkit._kernels.distributions import beta_below, gamma_above, student_bound

CLOSE = {"rtol": 1e-10, "atol": 1e-100}


def counts(rng):
    return 10 ** rng.uniform(-3, 6.5, 5000)


@pytest.mark.parametrize("x", [0, 1e-6, 0.01, 0.3, 0.5, 0.9, 0.999, 1])
def test_the_beta_function_agrees_with_scipy(x):
    rng = np.random.default_rng(0)
    a, b = counts(rng), counts(rng) + 0.5
    np.testing.assert_allclose(beta_below(a, b, float(x)), special.betainc(a, b, x), **CLOSE)
    # Around the mean, where decisions fall and the fraction converges slowest.
    a = np.abs(b * x + 3 * rng.normal(size=len(b)) * np.sqrt(b * x * (1 - x))) + 1e-3
    b = b * (1 - x) + 0.5
    np.testing.assert_allclose(beta_below(a, b, float(x)), special.betainc(a, b, x), **CLOSE)


def test_the_gamma_function_agrees_with_scipy():
    rng = np.random.default_rng(0)
    a = counts(rng) + 0.5
    near = np.abs(a + rng.uniform(-4, 8, len(a)) * np.sqrt(a))
    for x in (counts(rng), near, a, a + 1, a * 0, a * np.inf):
        np.testing.assert_allclose(gamma_above(a, x), special.gammaincc(a, x), **CLOSE)


@pytest.mark.parametrize("confidence", [0.5, 0.8, 0.9, 0.95, 0.99, 1 - 1e-5, 1 - 1e-12])
def test_students_bound_agrees_with_scipy(confidence):
    degrees = np.r_[1:200, np.geomspace(200, 2e6, 100).round()]
    expected = -special.stdtrit(degrees, (1 - confidence) / 2)
    np.testing.assert_allclose(student_bound(degrees, confidence), expected, **CLOSE)


def test_what_is_no_number_stays_so():
    one, nan = np.ones(1), np.full(1, np.nan)
    answers = beta_below(nan, one, 0.5), gamma_above(one, nan), student_bound(nan, 0.9)
    assert np.isnan(answers).all()
