"""Word embeddings against vision models, over subjects (Mei et al., Figures 1 to 3)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy import stats

from neurosem.core.flips import flip_test
from neurosem.data.errors import InputError
from neurosem.encoding.effects import Values
from neurosem.encoding.subjects import bootstrap_mean
from neurosem.encoding.trials import TrialScores

_KEYS = ["condition", "region", "model"]
_FLIPS = 100_000


@dataclass(frozen=True, eq=False)
class TrialComparison:
    """Tables over subjects. ``low`` and ``high`` are 95% bootstrap limits.

    Attributes
    ----------
    scores : every subject's table.
    means : each model's mean and chance level, by condition and region (Figure 1).
    anova : whether the models of a family differ.
    pairs : each vision model minus each word embedding (Figure 2).
    leads : each subject's mean vision score minus the mean word score.
    conditions : the difference of that lead between two conditions (Figure 3).
    """

    scores: pd.DataFrame
    means: pd.DataFrame
    anova: pd.DataFrame
    pairs: pd.DataFrame
    leads: pd.DataFrame
    conditions: pd.DataFrame
    protocol: str


def compare_trials(
    subjects: Mapping[str, TrialScores], vision: Sequence[str], seed: int = 0
) -> TrialComparison:
    """Compare the ``vision`` models with all others, from each subject's `score_trials`.

    All subjects saw the same words, so they share any chance fit to them. A difference must
    therefore pass two tests: flipping subjects' signs (``p_subjects``), and swapping the words'
    features for all subjects together (``p_words``). The paper's protocol has only the first, and a
    one-way ANOVA in place of one for repeated measures. ``p_bonferroni`` is over a table's rows.
    """
    protocols = {each.protocol for each in subjects.values()}
    if len(subjects) < 2 or len(protocols) > 1:
        raise InputError("Give at least two subjects' scores by name, all from one protocol.")
    scores = pd.concat({name: each.table for name, each in subjects.items()}, names=["subject", ""])
    scores = scores.reset_index("subject").reset_index(drop=True)
    cube = _Cube(
        scores, np.vstack([each.null for each in subjects.values()]), protocols == {"mei"}, seed
    )
    conditions, regions, models = (list(scores[key].unique()) for key in _KEYS)
    if unknown := [name for name in vision if name not in models]:
        raise InputError(f"vision names {unknown[0]!r}, and the models are {models}.")
    families = {"word": [name for name in models if name not in vision], "vision": list(vision)}
    cells, both = list(product(conditions, regions)), all(families.values())

    def lead(*cell: str) -> Values:
        word, seen = (
            np.mean([cube[*cell, name] for name in each], axis=0) for each in families.values()
        )
        return seen - word

    means = [(*cell, name, *cube.interval(cube[*cell, name])) for cell in cells for name in models]
    anova = [
        (*cell, family, *cube.anova(np.array([cube[*cell, name] for name in names])))
        for cell in cells
        for family, names in families.items()
        if len(names) > 1
    ]
    pairs = [
        (*cell, a, b, *cube.test(cube[*cell, a] - cube[*cell, b]))
        for cell in cells
        for a, b in (product(vision, families["word"]) if both else combinations(models, 2))
    ]
    leads = [
        (*c, *each) for c in cells if both for each in zip(subjects, lead(*c)[:, 0], strict=True)
    ]
    shifts = [
        (region, b, a, *cube.test(lead(b, region) - lead(a, region)))
        for a, b in combinations(conditions if both else [], 2)
        for region in regions
    ]
    tested = ["difference", "low", "high", "p_subjects", "p_words"]
    chance = scores.groupby(_KEYS)["chance"].mean()
    return TrialComparison(
        scores,
        pd.DataFrame(means, columns=[*_KEYS, "score", "low", "high"]).join(chance, on=_KEYS),
        _corrected(anova, ["condition", "region", "family", "F", "p_subjects", "p_words"]),
        _corrected(pairs, [*_KEYS, "minus", *tested]),
        pd.DataFrame(leads, columns=["condition", "region", "subject", "lead"]),
        _corrected(shifts, ["region", "condition", "minus", *tested]),
        protocols.pop(),
    )


def _corrected(rows: Iterable[Sequence[object]], columns: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=columns)
    p = np.fmax(table["p_subjects"], table["p_words"]).where(table["p_subjects"].notna())
    return table.assign(p=p, p_bonferroni=(p * p.count()).clip(upper=1))


class _Cube:
    """For a condition, region and model: (subjects, 1 + draws), the score and then its null."""

    def __init__(self, scores: pd.DataFrame, null: Values, papers: bool, seed: int) -> None:
        index = pd.MultiIndex.from_frame(scores[[*_KEYS, "subject"]])
        self._values = pd.DataFrame(np.column_stack([scores["score"], null]), index)
        self._subjects, self._seed = scores["subject"].unique(), seed
        self._papers, self._has_null = papers, null.shape[1] > 1

    def __getitem__(self, key: tuple[str, ...]) -> Values:
        return self._values.reindex([(*key, each) for each in self._subjects]).to_numpy()

    def interval(self, values: Values) -> list[float]:
        own = values[np.isfinite(values[:, 0]), :1]
        if len(own) < 2:
            return [own.mean() if len(own) else np.nan, np.nan, np.nan]
        return [own.mean(), *bootstrap_mean(own, 0.95, self._seed)[:, 0]]

    def test(self, differences: Values) -> list[float]:
        own = differences[np.isfinite(differences[:, 0])]
        if len(own) < 2:
            return [*self.interval(differences), np.nan, np.nan]
        observed, *null = own.mean(axis=0)
        flips = flip_test(own[:, :1], np.ones((1, 1)), _FLIPS, self._seed)[0]
        t = (
            abs(observed - np.mean(null)) / max(np.std(null, ddof=1), 1e-12)
            if self._has_null
            else np.nan
        )
        return [*self.interval(own), flips, 2 * stats.t.sf(t, len(null) - 1)]

    def anova(self, values: Values) -> list[float]:
        """F and both p-values, from (models, subjects, 1 + draws)."""
        values = values[:, np.isfinite(values[..., 0]).all(axis=0)]
        k, n = values.shape[:2]
        if n < 2:
            return [np.nan] * 3
        if self._papers:
            return [*stats.f_oneway(*values[..., 0]), np.nan]
        within = values - values.mean(axis=0)
        spread = within.mean(axis=1).var(axis=0)
        error = within[..., 0].var(axis=1).mean() / (n - 1)
        f = spread[0] / max(error, 1e-30)
        words = np.nan
        if self._has_null:  # a scaled chi-squared with the null's mean and variance
            mean, variance = spread[1:].mean(), spread[1:].var(ddof=1)
            words = stats.gamma.sf(spread[0], mean**2 / variance, scale=variance / mean)
        return [f, stats.f.sf(f, k - 1, (k - 1) * (n - 1)), words]
