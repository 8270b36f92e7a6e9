"""Synthetic regression tasks from closed-form formulas. No default was tuned on them."""

import numpy as np
import pandas as pd
from scipy.stats import norm

from bench.accuracy.tasks import Task

ROW_COUNT = 1000
NOISE_SCALE = 0.01  # in standard deviations of the target


def compute_call_price(spot, strike, years, rate, volatility):
    """Price a European call option by the formula of Black and Scholes (1973)."""
    total_volatility = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + rate * years) / total_volatility + total_volatility / 2
    return spot * norm.cdf(d1) - strike * np.exp(-rate * years) * norm.cdf(d1 - total_volatility)


def compute_project_length(plan, build, buy, test, train, ship):
    """Compute the length of a project's critical path from the durations of its tasks."""
    return np.maximum(plan + np.maximum(build + test, 2 * buy), 2.5 * train) + ship


def compute_throw_length(speed, angle, height, wind, gravity):
    """Compute the horizontal range of a projectile without drag."""
    vertical_speed = speed * np.sin(angle)
    flight_time = (vertical_speed + np.sqrt(vertical_speed**2 + 2 * gravity * height)) / gravity
    return (speed * np.cos(angle) + wind) * flight_time


def compute_bridge_conductance(a, b, c, d, bridge):
    """Compute the conductance of a Wheatstone bridge with the arms (a, b) and (c, d)."""
    numerator = a * b * (c + d) + c * d * (a + b) + bridge * (a + c) * (b + d)
    return numerator / ((a + b) * (c + d) + bridge * (a + b + c + d))


def compute_slit_intensity(position, wavelength, separation, slit_width, source_intensity):
    """Compute the intensity of a double-slit diffraction pattern."""
    phase = position / wavelength
    amplitude = np.cos(separation * phase) * np.sinc(slit_width * phase / np.pi)
    return source_intensity * amplitude**2


# Each formula, with (lower bound, upper bound, monotonic sign or 0) for each of its arguments.
FORMULAS = {
    "call_price": (
        compute_call_price,
        [(50, 150, 1), (50, 150, -1), (0.1, 2, 1), (0, 0.1, 1), (0.1, 0.6, 1)],
    ),
    "project_length": (compute_project_length, [(1, 10, 1)] * 6),
    "throw_length": (
        compute_throw_length,
        [(10, 30, 1), (0.1, 1.3, 0), (0, 20, 1), (-2, 2, 1), (3, 12, -1)],
    ),
    "bridge_conductance": (compute_bridge_conductance, [(0.1, 5, 1)] * 5),
    "two_slits": (
        compute_slit_intensity,
        [(0, 1, 0), (0.7, 1.3, 0), (2, 3, 0), (0.3, 1, -1), (1, 2, 1)],
    ),
}


def make_formula_task(name):
    formula, arguments = FORMULAS[name]
    low, high, signs = np.transpose(arguments)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(low, high, (ROW_COUNT, len(signs)))).add_prefix("x")
    y = formula(*X.to_numpy().T)
    y = y / y.std() + rng.normal(0, NOISE_SCALE, ROW_COUNT)
    monotonic_signs = {column: int(sign) for column, sign in zip(X, signs, strict=True) if sign}
    return Task(X, y, is_classification=False, monotonic_signs=monotonic_signs)
