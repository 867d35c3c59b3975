import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf

import neurosem as ns
from neurosem.data.events import STORY, Events
from neurosem.features import hub
from neurosem.features.sources import load_band

ENCODER, CAUSAL = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
WORDS = "Alice was beginning to get curiouser and curiouser about Dinah on the riverbank all day".split()  # noqa: SIM905


@cache
def library(name):
    kind = hf.AutoModelForCausalLM if name == CAUSAL else hf.AutoModel
    return hf.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name).requires_grad_(False)


def states(name, ids):
    return [
        each[0].numpy()
        for each in library(name)[1](torch.tensor([ids]), output_hidden_states=True).hidden_states
    ]


def pieces(name, text):
    return library(name)[0](" " + text, add_special_tokens=False)["input_ids"]


def framed(name, ids):
    return [50256, *ids] if name == CAUSAL else [101, *ids, 102]


@pytest.mark.parametrize("name", [ENCODER, CAUSAL])
@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda x: x.mean(0)),
        ("sum", lambda x: x.sum(0)),
        ("first", lambda x: x[0]),
        ("last", lambda x: x[-1]),
    ],
)
def test_an_item_alone_equals_the_library_whatever_its_batch(name, pooling, pool):
    items = ["rabbit", "a curiouser and curiouser tale", "dinah", "rabbit"]
    expected = [
        pool(states(name, framed(name, ids))[-1][1 : 1 + len(ids)])
        for ids in (pieces(name, item) for item in items)
    ]
    np.testing.assert_allclose(
        ns.load_embedding(f"hf:{name}", pooling=pooling).embed(items), expected, atol=2e-3
    )


@pytest.mark.parametrize(("name", "stride"), [(ENCODER, None), (CAUSAL, 1)])
def test_a_word_sees_exactly_its_context_in_all_layers(name, stride):
    found = ns.load_embedding(f"hf:{name},context=6,layer=[2,5]", stride=stride).embed_story(WORDS)
    past = []
    for word, vector in zip(WORDS, found, strict=True):
        own, seen = pieces(name, word), past[-6:]
        layers = states(name, framed(name, seen + own))
        expected = [layers[layer][1 + len(seen) :][: len(own)].mean(0) for layer in (2, 5)]
        np.testing.assert_allclose(vector, np.concatenate(expected), atol=2e-3)
        past += own


@pytest.mark.parametrize("source", [f"hf:{ENCODER}", f"hf:{CAUSAL}", f"surprisal:{CAUSAL}"])
def test_a_later_word_moves_no_earlier_vector(source):
    embedding = ns.load_embedding(source, context=8)
    before, after = (
        embedding.embed_story(words)
        for words in (WORDS, [*WORDS[:9], "hippopotamuses", *WORDS[10:]])
    )
    np.testing.assert_allclose(after[:9], before[:9], atol=1e-3)
    assert np.abs(after[10] - before[10]).max() > 0.05


def test_surprisal_adds_up_to_the_models_loss():
    ids = torch.tensor([framed(CAUSAL, pieces(CAUSAL, " ".join(WORDS)))])
    bits = library(CAUSAL)[1](ids, labels=ids).loss * (ids.shape[1] - 1) / np.log(2)
    assert ns.load_embedding(f"surprisal:{CAUSAL}").embed_story(WORDS).sum() == pytest.approx(
        float(bits), rel=1e-4
    )


def test_capitals_are_lowered_and_context_restarts_with_each_story():
    band = load_band({"source": f"hf:{CAUSAL}", "context": 16})
    words = [word.upper() for word in WORDS] * 2
    table = pd.DataFrame(
        {"onset": range(30), "duration": 1, "word": words, STORY: np.repeat([0, 1], 15)}
    )
    expected = band.embedding.embed_story([word.lower() for word in WORDS])
    np.testing.assert_array_equal(band.signal(Events(table)).values, np.vstack([expected] * 2))


@pytest.fixture
def bert(tmp_path):
    """A tiny BERT with random weights, in a folder."""
    vocabulary = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "king",
        "queen",
        "horse",
        "##s",
        "striped",
    ]
    hf.BertTokenizer({token: i for i, token in enumerate(vocabulary)}).save_pretrained(tmp_path)
    sizes = {
        "hidden_size": 8,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    torch.manual_seed(0)
    model = hf.BertModel(
        hf.BertConfig(vocab_size=10, max_position_embeddings=12, initializer_range=0.5, **sizes)
    )
    model.save_pretrained(tmp_path)
    return tmp_path, model.eval().requires_grad_(False)


def test_the_thesis_recipe(bert):
    folder, model = bert

    def pooled(*ids):
        tokens = torch.tensor([[2, *ids, 3]])
        return (
            model(tokens, token_type_ids=torch.ones_like(tokens))
            .last_hidden_state[0]
            .mean(0)
            .numpy()
        )

    everything = np.array([pooled(token) for token in range(10)])
    expected = (np.array([pooled(5), pooled(9, 7, 8)]) - everything.mean(0)) / everything.std(0)
    found = ns.load_embedding(f"hf:{folder}", recipe="thesis").embed(["king", "striped horses"])
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_story_longer_than_the_model_is_read_in_windows(bert):
    embedding = ns.load_embedding(f"hf:{bert[0]}", context=10)
    vectors = embedding.embed_story(["king", "horses"] * 20)
    np.testing.assert_allclose(vectors[-1], vectors[-3], atol=1e-5)
    with pytest.raises(ns.InputError, match="takes 10"):
        embedding.embed(["king " * 11])


def test_the_cache_serves_only_the_same_model_and_settings(bert, cache, monkeypatch):
    folder, model = bert

    def embed(**options):
        return ns.load_embedding(f"hf:{folder}", **options).embed(["king"])

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: embed(), range(4))
    assert all((each == first).all() for each in others)
    with monkeypatch.context() as patch:
        patch.setattr(hub, "_load", None)
        np.testing.assert_array_equal(embed(), first)
    [stored] = cache.rglob("*.npy")
    stored.write_bytes(stored.read_bytes()[:-9])
    np.testing.assert_array_equal(embed(), first)
    assert not np.allclose(embed(layer=1), first)
    model.embeddings.word_embeddings.weight[5] *= -1
    model.save_pretrained(folder)
    assert not np.allclose(embed(), first)


def test_a_models_own_code_runs_only_when_asked_for(bert):
    folder, _ = bert
    config = json.loads((folder / "config.json").read_text())
    config |= {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    with pytest.raises(ns.InputError, match="trust_remote_code=true"):
        ns.load_embedding(f"hf:{folder}").embed(["king"])
    assert not (folder / "ran").exists()


def test_a_damaged_model_says_what_to_do(bert):
    (bert[0] / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ns.InputError, match=r"Cannot load the model.*whole copy"):
        ns.load_embedding(f"hf:{bert[0]}").embed(["king"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hf:{},layers=1", "no option 'layers'. It has: layer, context"),
        ("hf:{},layer=7", "layers 0 to 2"),
        ("hf:{},pooling=max", "pooling is 'max'"),
        ("hf:{},context=99", "context is 99 tokens"),
        ("hf:{}/absent", "Cannot load the model"),
        (f"surprisal:{ENCODER}", "no weights for|needs a causal model"),
        ("sound:pitch", "'flux', 'envelope' or 'mel'"),
    ],
)
def test_wrong_sources_are_named(bert, source, message):
    with pytest.raises(ns.InputError, match=message):
        ns.load_embedding(source.format(bert[0])).embed_story(["king"])


def test_a_hub_timeout_that_means_never_still_connects(monkeypatch):
    import huggingface_hub

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    huggingface_hub.close_session()
    assert ns.load_embedding("hf:distilbert/distilgpt2", revision="main").description["revision"]
