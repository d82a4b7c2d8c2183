"""The incomplete beta and gamma functions, and Student's quantiles. All arrays are float64.

Each function is a density times a continued fraction (DLMF 8.17.22 and 8.9.2). The densities are
written around Stirling's formula: logarithms of gamma functions would cancel for large counts.
"""

import math

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel

PRECISION = 1e-15
STIRLING_FROM = 15  # where four terms of the series are within 1e-13
NEWTON_STEPS = 50  # a handful suffice


@helper
def _stirling_error(a: float) -> float:
    """The logarithm of gamma(a) over Stirling's formula for it."""
    z, product = a, 1.0
    while z < STIRLING_FROM:
        z, product = z + 1, product * z
    r = 1 / (z * z)
    error = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / z
    if z > a:
        error += (z - 0.5) * math.log(z) - (a - 0.5) * math.log(a) - (z - a) - math.log(product)
    return error


@helper
def _log_weight(a: float, x: float) -> float:
    """The logarithm of x^a exp(-x) / gamma(a), less that of sqrt(a / 2 pi)."""
    log_ratio = math.log1p((x - a) / a) if x > a / 2 else math.log(x / a)
    return a * log_ratio - (x - a) - _stirling_error(a)


@helper
def _beta_weight(a: float, b: float, x: float, y: float) -> float:
    """x^a y^b / beta(a, b), where y is 1 - x."""
    n = a + b
    exponent = _log_weight(a, n * x) + _log_weight(b, n * y) + _stirling_error(n)
    return math.sqrt(a * b / (math.tau * n)) * math.exp(exponent)


@helper
def _lentz(numerator: float, denominator: float, c: float, d: float) -> tuple[float, float]:
    """One more term of a continued fraction, whose value then grows by the factor c d."""
    return denominator + numerator / c, 1 / (denominator + numerator * d)


@helper
def _beta_fraction(a: float, b: float, x: float) -> float:
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value, m = d, 0.0
    while True:
        m += 1
        n = a + 2 * m
        c, d = _lentz(m * (b - m) * x / ((n - 1) * n), 1.0, c, d)
        value *= c * d
        c, d = _lentz(-(a + m) * (a + b + m) * x / (n * (n + 1)), 1.0, c, d)
        value *= c * d
        if not abs(c * d - 1) > PRECISION:
            return value / a


@helper
def _beta_below(a: float, b: float, x: float, y: float) -> float:
    is_upper = x * (a + b + 2) > a + 1  # the fraction converges quickly only below the mean
    if is_upper:
        a, b, x, y = b, a, y, x
    weight = _beta_weight(a, b, x, y)
    tail = weight * _beta_fraction(a, b, x) if weight else 0.0
    return 1 - tail if is_upper else tail


@helper
def _gamma_above(a: float, x: float) -> float:
    if x == math.inf:
        return 0.0
    weight, m = math.sqrt(a / math.tau) * math.exp(_log_weight(a, x)), 0.0
    if x < a + 1:  # the series of the lower part
        total = term = weight / a
        while term > PRECISION * total:
            m += 1
            term *= x / (a + m)
            total += term
        return 1 - total
    c, d = math.inf, 1 / (x + 1 - a)
    value = weight * d
    while value and abs(c * d - 1) > PRECISION:
        m += 1
        c, d = _lentz(m * (a - m), x + 1 - a + 2 * m, c, d)
        value *= c * d
    return value


@kernel
def beta_below(a: Array, b: Array, x: float) -> Array:
    """The chance that a beta variable is below `x`, for positive `a` and `b`."""
    chances = a.copy()
    for i in range(len(a)):
        chances[i] = _beta_below(a[i], b[i], x, 1 - x)
    return chances


@kernel
def gamma_above(a: Array, x: Array) -> Array:
    """The chance that a gamma variable of positive shape `a` is above `x`."""
    chances = a.copy()
    for i in range(len(a)):
        chances[i] = _gamma_above(a[i], x[i])
    return chances


@kernel
def student_bound(degrees: Array, confidence: float) -> Array:
    """The size that Student's t stays within, either way, with a confidence from 0.5 to below 1."""
    bounds, risk = degrees.copy(), 1 - confidence
    for i in range(len(degrees)):
        n, t = degrees[i], math.sqrt(-2 * math.log(risk))
        # Newton's method on the logarithms of t and of the tails, where the curve is concave.
        for _ in range(NEWTON_STEPS):
            x, y = n / (n + t * t), t * t / (n + t * t)
            tails = _beta_below(n / 2, 0.5, x, y)
            step = math.log(tails / risk) * tails / (2 * _beta_weight(n / 2, 0.5, x, y))
            t *= math.exp(step)
            if abs(step) < 1e-7:  # what remains is about its square
                break
        bounds[i] = t
    return bounds
