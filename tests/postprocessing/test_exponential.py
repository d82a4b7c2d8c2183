import numpy as np

from detkit._kernels.exponential import UNIT, as_units, exp_below_one


def test_the_vector_exponential_is_within_a_bit_or_two_of_the_true_one():
    powers = np.float32([0, -1e-30, *-np.random.default_rng(0).uniform(0, 80, 2000)])
    weights = np.array([exp_below_one(each) for each in powers])
    np.testing.assert_allclose(weights, np.exp(powers.astype(float)), rtol=2**-22)
    np.testing.assert_allclose([as_units(each) * UNIT for each in weights], weights, atol=UNIT)
    assert as_units(exp_below_one(np.float32(-np.inf))) == 0
