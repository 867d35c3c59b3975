"""Semantic maps of simulated responses to real word vectors and real lists."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import neurosem as ns
from neurosem.core.flips import flip_test
from tests.arrays import ar1
from tests.datasets import regions, story, write

CHOSEN = ["animal", "weapons", "emotions", "kitchen", "weather", "music_theory"]
PLANTED, BY_RATE, NOISE = slice(0, 14), slice(14, 414), slice(414, 814)


@pytest.fixture(scope="module")
def study(shared, tmp_path_factory):
    """Two sites for each category and for a relation, 400 that follow word rate, and 400 of noise."""
    root, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    source = shared / "vectors/word2vec-googlenews-subset.bin"
    embedding, semcat = (
        ns.load_embedding(source),
        ns.read_categories(shared / "lexical/semcat/Categories"),
    )
    relations = ns.read_relations(shared / "lexical/semeval2012")
    words = np.array(sorted({word for each in semcat.values() for word in each}))
    words = words[embedding.known(words)]
    vectors = embedding.embed(words)
    directions = [
        vectors[np.isin(words, semcat[name])].mean(axis=0) - vectors.mean(axis=0) for name in CHOSEN
    ]
    whole, part = zip(
        *(pair for pair in relations["whole-part"] if embedding.known(pair).all()), strict=True
    )
    directions.append((embedding.embed(whole) - embedding.embed(part)).mean(axis=0))
    for index in range(5):
        events = story(index, 790)
        said = rng.integers(len(words), size=len(events))
        sample = np.equal.outer(np.arange(400), events["onset"].to_numpy() // 2 + 2)
        tuned = stats.zscore(
            sample @ (vectors[said] - vectors.mean(axis=0)) @ np.array(directions).T
        )
        signal = np.c_[
            tuned.repeat(2, axis=1),
            np.tile(stats.zscore(sample.sum(axis=1))[:, None], 400),
            np.zeros((400, 400)),
        ]
        write(root / f"bids/task-s{index}_events.tsv", events.assign(word=words[said]))
        table = regions(signal + ar1(rng, 400, 814, 0.5)).rename(
            columns=lambda name: "LR"[int(name[4:]) >= 2] + "_" + name
        )
        write(root / f"bids/sub-01/func/sub-01_task-s{index}_timeseries.tsv", table)
    settings = {"delays": [4], "recordings": {"tr": 2}, "fit": {"permutations": 2000}}
    paths = [
        ns.run(root / "bids", root / "out", features=each, **settings).models["01"]
        for each in (["word-rate", source], [source])
    ]
    return [ns.load_model(path) for path in paths], semcat, relations


def stacked(maps, sites):
    return np.array([each[sites] for each in maps.values()])


@pytest.mark.parametrize("bands", [0, 1], ids=["with a band for word rate", "without"])
def test_real_lists_find_nothing_in_noise_or_in_word_rate(study, bands):
    models, semcat, relations = study
    known = {name: words for name, words in semcat.items() if len(words) > 60}
    for maps in (
        ns.category_maps(models[bands], known, threshold=1),
        ns.relation_maps(models[bands], relations, threshold=1),
    ):
        for sites in (BY_RATE, NOISE):
            assert (stacked(maps.p, sites) <= 0.05).mean() < 0.06
            assert (stacked(maps.q, sites) <= 0.01).mean() < 0.001
    assert (stacked(maps.p, NOISE) <= 0.05).mean() > 0.01


def test_the_thesis_tests_find_much_in_the_same_sites(study):
    (_, model), semcat, relations = study
    categories = ns.category_maps(model, {name: semcat[name] for name in CHOSEN}, test="thesis")
    assert (stacked(categories.q, BY_RATE) <= 0.01).mean() > 0.3
    pairs = ns.relation_maps(model, {"whole-part": relations["whole-part"]}, test="thesis")
    assert (pairs.p["whole-part"][BY_RATE] <= 0.05).mean() > 0.15
    assert (categories.test, pairs.test) == ("thesis", "thesis")

    embedding, weights = (
        model.bands["word2vec-googlenews-subset"].load().embedding,
        next(iter(model.bands.values())).weights[0],
    )
    words = [word for word in dict.fromkeys(semcat["weapons"]) if embedding.known([word])]
    expected = stats.ttest_1samp(embedding.embed(words) @ weights[:, :50], 0).pvalue
    np.testing.assert_allclose(categories.p["weapons"][:50], expected, rtol=1e-2, atol=1e-12)


def test_planted_categories_win_their_sites_and_their_side(study):
    (model, _), semcat, _ = study
    maps = ns.category_maps(model, {name: semcat[name] for name in CHOSEN})
    winner = maps.winner()
    assert winner[:12].tolist() == np.arange(6).repeat(2).tolist()
    assert np.isnan(winner[BY_RATE]).mean() > 0.99
    assert np.isnan(maps.value["animal"][NOISE]).mean() > 0.9  # not predicted, so not mapped
    assert maps.lateralisation()["left"].tolist() == [2, 0, 0, 0, 0, 0]
    assert maps.counts.loc["animal", "words"] == len(set(semcat["animal"]))


def test_a_planted_relation_is_found_with_its_sign(study):
    (model, _), _, relations = study
    maps = ns.relation_maps(
        model, relations | {"part-whole": [pair[::-1] for pair in relations["whole-part"]]}
    )
    assert (maps.q["whole-part"][12:14] < 0.001).all()
    assert (maps.value["whole-part"][12:14] > 0).all()
    np.testing.assert_allclose(maps.value["part-whole"], -maps.value["whole-part"])


def test_sites_prefer_the_words_of_their_category(study):
    (model, _), semcat, _ = study
    assert ns.preferred_words(model).loc["L_area0"].isin(semcat["animal"]).mean() >= 0.7
    assert (
        ns.preferred_words(model, 1, words=["dog", "sword", "joy"], by_region=True).loc[
            "R_area4", 1
        ]
        == "joy"
    )
    maps = ns.word_maps(model, ["squirrel", "deep sorrow"])
    assert [np.nanargmax(each) // 2 for each in maps.value.values()] == [0, 2]
    with pytest.raises(ns.InputError, match="knows no word"):
        ns.word_maps(model, ["zzzz"])


def test_axis_maps_are_equation_6_5(study):
    (model, _), semcat, _ = study
    band = model.bands["word2vec-googlenews-subset"]
    embedding, words = band.load().embedding, [word for name in CHOSEN for word in semcat[name]]
    maps = ns.axis_maps(model, words)
    vectors = embedding.embed(np.array(words)[embedding.known(words)])
    _, sizes, directions = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    weights = band.weights[0][:, PLANTED]
    weights = weights / np.linalg.norm(weights, axis=0) * model.maps["r"][PLANTED]
    for size, direction, found in zip(
        sizes, directions, stacked(maps.value, PLANTED), strict=False
    ):
        np.testing.assert_allclose(
            abs(found), abs(size * direction @ weights - (-size * direction) @ weights), atol=1e-3
        )
    ends = maps.axes.poles(1, {name: semcat[name] for name in CHOSEN}).loc["axis1"]
    low, high = (2 * CHOSEN.index(ends[end][0]) for end in ("low", "high"))
    assert maps.rgb()[low, 0] < 0.5 < maps.rgb()[high, 0]


def test_flips_equal_their_enumeration(rng):
    vectors, weights = rng.standard_normal((10, 4)) + 1, rng.standard_normal((4, 30))
    exact = stats.permutation_test([vectors @ weights], np.mean, permutation_type="samples").pvalue
    np.testing.assert_allclose(flip_test(vectors, weights, 100_000, 0), exact, rtol=0.25, atol=1e-3)


def test_the_lists_have_their_published_sizes(shared):
    semcat = ns.read_categories(shared / "lexical/semcat/Categories")
    assert (len(semcat), sum(map(len, semcat.values()))) == (100, 9197)
    sizes = [len(each) for each in ns.read_relations(shared / "lexical/semeval2012").values()]
    assert sizes == [214, 111, 192, 171, 58, 44, 160, 163, 178, 169]


def test_a_users_own_lists(tmp_path):
    table = pd.DataFrame({"Category": ["b", "a", "b"], "word": ["null", "007", "x y"]})
    assert ns.read_categories(write(tmp_path / "c.tsv", table)) == {
        "b": ["null", "x y"],
        "a": ["007"],
    }
    assert ns.read_relations(
        write(tmp_path / "r.csv", "relation;first;second\nof;hand;finger\n")
    ) == {"of": [("hand", "finger")]}
    with pytest.raises(ns.InputError, match="line 2 lacks"):
        ns.read_relations(write(tmp_path / "r.csv", "relation,first,second\nof,hand,\n"))
