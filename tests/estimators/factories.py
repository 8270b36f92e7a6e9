"""Seeded low-effort estimators and a small regression table, shared by the estimators' tests."""

import numpy as np

import hintfast as hf

SWAP = hf.Symmetry({0: 1, 1: 0})


def make_regressor(*hints, **options):
    return hf.HintRegressor(list(hints), **{"effort": 0.1, "random_state": 0} | options)


def make_classifier(*hints, **options):
    return hf.HintClassifier(list(hints), **{"effort": 0.1, "random_state": 0} | options)


def make_table(row_count=200, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=row_count)
