"""Simulated arrays, and the slow, plain answers that the engine is held to."""

import numpy as np
from scipy.signal import lfilter
from sklearn.linear_model import Ridge


def problem(rng, n=200, p=12, sites=9, noise=1.0):
    x = rng.standard_normal((n, p))
    signal = x @ rng.standard_normal((p, sites)) / np.sqrt(p) * np.linspace(0.1, 2, sites)
    return x, signal + noise * rng.standard_normal((n, sites))


def ar1(rng, n, columns, rho=0.6):
    return lfilter([1], [1, -rho], rng.standard_normal((n + 50, columns)), axis=0)[50:]


def runs(count, length):
    return np.repeat(np.arange(count), length)


def pearson(a, b):
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return (a * b).sum(axis=0) / np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))


def ridge(x, y, alpha):
    return Ridge(alpha, solver="svd").fit(x, y)


def held_out_errors(x, y, folds, alphas):
    """Squared error (alphas, sites), by refitting every fold."""
    return np.array(
        [
            sum(
                ((ridge(x[train], y[train], a).predict(x[test]) - y[test]) ** 2).sum(axis=0)
                for train, test in folds
            )
            for a in alphas
        ]
    )
