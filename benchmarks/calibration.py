"""False positives, false discoveries and power of whole pipelines, on simulated data.

python benchmarks/calibration.py [NAME ...] [--repeats N]
"""

import argparse
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

import neurosem as ns
from neurosem.features.timing import hrf

TR = 2.0
DRAWS = 5000


def ar1(rng, n, sites, rho=0.5):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((n + 100, sites)), axis=0)[
        100:
    ]


def long_memory(rng, n, sites):
    """A 1/f spectrum."""
    spectrum = np.fft.rfft(rng.standard_normal((4 * n, sites)), axis=0)
    return standard(
        np.fft.irfft(spectrum / np.sqrt(np.arange(1, len(spectrum) + 1))[:, None], axis=0)[:n]
    )


def drifting(rng, n, sites):
    """AR(1) noise on a random walk of equal size."""
    return standard(ar1(rng, n, sites) + standard(rng.standard_normal((n, sites)).cumsum(axis=0)))


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def features(rng, n, width, source=None):
    raw = rng.standard_normal((n + 16, width)) if source is None else source(rng, n + 16, width)
    return standard(lfilter(hrf(np.arange(0, 32, TR)), [1], raw, axis=0)[16:])


def planted(rng, x, strength):
    """A response to ``x`` whose standard deviation at each site is ``strength``."""
    return standard(x @ rng.standard_normal((x.shape[1], len(strength)))) * strength


def by_run(make, runs):
    return np.vstack([make() for _ in range(runs)])


def labels(runs, length):
    return np.repeat(np.arange(runs), length)


def series(runs, length, width, noise=ar1, source=None, test=False):
    def case(rng, strength):
        x = by_run(lambda: features(rng, length, width, source), runs)
        y = by_run(lambda: noise(rng, length, len(strength)), runs) + planted(rng, x, strength)
        held_out = labels(runs, length) == 0 if test else None
        return ns.evaluate(
            ns.Encoder(),
            x,
            y,
            groups=labels(runs, length),
            tr=TR,
            test=held_out,
            permutations=DRAWS,
        )

    return case


def repeated(rng, strength):
    """Four stories heard three times, with a response to each story that the features miss."""
    x, evoked = features(rng, 800, 50), ar1(rng, 800, len(strength))
    signal = planted(rng, x, strength)
    y = by_run(lambda: signal + (evoked + ar1(rng, 800, len(strength))) / np.sqrt(2), 3)
    return ns.evaluate(
        ns.Encoder(), np.tile(x, (3, 1)), y, groups=labels(12, 200), tr=TR, permutations=DRAWS
    )


def one_story(rng, strength):
    x, evoked = features(rng, 600, 20), ar1(rng, 600, len(strength))
    shared = planted(rng, x, strength) + evoked * 0.5
    subjects = [shared + ar1(rng, 600, len(strength)) * 0.87 for _ in range(10)]
    return ns.evaluate_group(ns.Encoder(), x, subjects, tr=TR, permutations=DRAWS)


def trials(words, repeats):
    def case(rng, strength):
        word = rng.permutation(labels(words, repeats))
        vectors = rng.standard_normal((words, 4))
        own = rng.standard_normal((words, len(strength))) * 0.5 + planted(rng, vectors, strength)
        y = own[word] + rng.standard_normal((len(word), len(strength)))
        return ns.evaluate(ns.Encoder(), vectors[word], y, stimuli=word, permutations=1000)

    return case


def with_two_bands(analysis):
    def case(rng, strength):
        a, b = features(rng, 1200, 4), features(rng, 1200, 30)
        options = {"groups": labels(10, 120), "tr": TR, "permutations": DRAWS}
        return analysis(rng, a, b, ar1(rng, 1200, len(strength)), strength, options)

    return case


def banded(rng, a, b, noise, strength, options):
    return ns.evaluate(
        ns.Encoder(bands=[4, 30]), np.hstack([a, b]), noise + planted(rng, b, strength), **options
    )


def gain(background):
    def analysis(rng, a, b, noise, strength, options):
        y = noise + planted(rng, a, 0 * strength + background) + planted(rng, b, strength)
        return ns.evaluate(
            ns.Encoder(bands=[4, 30]), np.hstack([a, b]), y, baseline=a, **options
        ).gain

    return analysis


def difference(background):
    def analysis(rng, a, b, noise, strength, options):
        other = features(rng, 1200, 30)
        y = (
            noise
            + planted(rng, other, 0 * strength + background)
            + planted(rng, b, np.hypot(strength, background))
        )
        return ns.compare(ns.Encoder(), {"b": b, "other": other}, y, **options).differences[
            "b", "other"
        ]

    return analysis


def unique(rng, a, b, noise, strength, options):
    return ns.partition(
        ns.Encoder(), {"a": a, "b": b}, noise + planted(rng, b, strength), **options
    ).unique["b"]


def shared(rng, a, b, noise, strength, options):
    """Both bands always have a signal of their own. They also have one column in common."""
    common, own = features(rng, 1200, 1), 0 * strength + 0.5
    y = noise + planted(rng, a, own) + planted(rng, b[:, :4], own) + common * strength
    bands = {"a": np.hstack([a, common]), "b": np.hstack([b[:, :4], common])}
    return ns.partition(ns.Encoder(), bands, y, **options).shared["a"]


def four_bands(rng, a, b, noise, strength, options):
    x = np.hstack([b, features(rng, 1200, 90)])
    return ns.evaluate(ns.Encoder(bands=[30] * 4), x, noise + planted(rng, b, strength), **options)


def unequal(rng, a, b, noise, strength, options):
    """Variances that fall as in an embedding, so that alpha decides which features count."""
    x = features(rng, 1200, 200) / np.arange(1, 201) ** 0.7
    return ns.evaluate(ns.Encoder(), x, noise + planted(rng, x, strength), **options)


def layers(rng, a, b, noise, strength, options):
    designs = [b, *(features(rng, 1200, 30) for _ in range(7))]
    return ns.sweep(ns.Encoder(), designs, noise + planted(rng, b, strength), **options)


@dataclass(frozen=True)
class Case:
    label: str
    pipeline: Callable
    strength: float  # of the planted signal, as a share of the noise's standard deviation


CASES = {
    "runs-1": Case("10 runs, 1 feature", series(10, 120, 1), 0.15),
    "runs-4": Case("10 runs, 4 features", series(10, 120, 4), 0.2),
    "runs-50": Case("10 runs, 50 features", series(10, 120, 50), 0.3),
    "runs-1000": Case("5 runs, 1,000 features", series(5, 200, 1000), 0.8),
    "two-runs": Case("2 runs, 50 features", series(2, 600, 50), 0.3),
    "one-1": Case("One run, 1 feature", series(1, 600, 1), 0.2),
    "one-4": Case("One run, 4 features", series(1, 360, 4), 0.4),
    "one-300": Case("One run, 300 features", series(1, 1200, 300), 0.5),
    "test-set": Case("A test run, 50 features", series(5, 240, 50, test=True), 0.4),
    "memory": Case(
        "6 runs, 1/f noise and features", series(6, 300, 20, long_memory, long_memory), 0.4
    ),
    "memory-test": Case(
        "A test run, 1/f noise and features",
        series(4, 400, 20, long_memory, long_memory, True),
        0.6,
    ),
    "drift": Case(
        "One run, drift in noise and features", series(1, 1200, 20, drifting, drifting), 0.5
    ),
    "repeats": Case("4 stories heard 3 times", repeated, 0.35),
    "group": Case("10 subjects, one story", one_story, 0.3),
    "words": Case("36 words shown 6 times", trials(36, 6), 0.5),
    "many-words": Case("200 words shown twice", trials(200, 2), 0.3),
    "banded": Case("Two bands", with_two_bands(banded), 0.3),
    "four-bands": Case("Four bands", with_two_bands(four_bands), 0.3),
    "unequal": Case("200 features of unequal size", with_two_bands(unequal), 0.25),
    "sweep": Case("The best of 8 layers", with_two_bands(layers), 0.3),
    "gain": Case("Gain over a baseline", with_two_bands(gain(0)), 0.35),
    "gain-true": Case("Gain over a baseline that predicts", with_two_bands(gain(0.5)), 0.5),
    "difference": Case("Difference of two models", with_two_bands(difference(0)), 0.45),
    "difference-true": Case(
        "Difference of two that predict equally", with_two_bands(difference(0.4)), 0.55
    ),
    "unique": Case("Unique variance", with_two_bands(unique), 0.35),
    "shared": Case("Shared variance of bands that predict", with_two_bands(shared), 0.4),
}


def measure(case: Case, repeats: int, sites: int, seed: int = 0) -> dict[str, float]:
    """Rates on pure noise, and then with a signal at a third of the sites."""
    rng = np.random.default_rng(seed)
    true = np.arange(sites) % 3 == 0
    noise = [case.pipeline(rng, np.zeros(sites)) for _ in range(repeats)]
    found = np.array(
        [case.pipeline(rng, true * case.strength).q <= 0.05 for _ in range(max(1, repeats // 4))]
    )
    p = np.array([each.p for each in noise])
    return {
        "p <= 0.05": (p <= 0.05).mean(),
        "p <= 0.001": (p <= 0.001).mean(),
        "Family-wise": np.mean([each.p_family.min() <= 0.05 for each in noise]),
        "FDR": np.mean(found[:, ~true].sum(axis=1) / found.sum(axis=1).clip(1)),
        "Power": found[:, true].mean(),
    }


if __name__ == "__main__":
    from timing import header, row

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(CASES))
    parser.add_argument("--repeats", type=int, default=40, help="datasets of noise")
    parser.add_argument("--sites", type=int, default=300)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for index, name in enumerate(arguments.names or CASES):
        rates = measure(CASES[name], arguments.repeats, arguments.sites)
        if not index:
            header("Pipeline", *rates)
        row(
            [
                CASES[name].label,
                *(f"{rate:.{4 if '001' in key else 3}f}" for key, rate in rates.items()),
            ]
        )
