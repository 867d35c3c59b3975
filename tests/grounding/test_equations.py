"""Each equation of chapter 4 against a plain transcription, on the CPU and on any GPU."""

import math

import pytest
import torch
from torch.testing import assert_close

from neurosem.grounding import losses
from neurosem.grounding.matchmap import similarity
from neurosem.grounding.model import TwoStream
from neurosem.grounding.recipe import Recipe
from neurosem.grounding.visual import fixed_positions
from tests.scenes import tiny_bert

TEXTS = ["red above blue", "a green square under a red square", "blue"]


@pytest.fixture
def build(tmp_path):
    settings, labels = tiny_bert(tmp_path), {"classes": list("abc"), "relations": list("wxyz")}
    return lambda stage: TwoStream(
        Recipe(stage, **settings), labels, str(tmp_path), "", True
    ).eval()


def attention(q, k, v, heads):
    parts = zip(*(each.chunk(heads, 1) for each in (q, k, v)), strict=True)
    return torch.cat([(q @ k.T / q.shape[1] ** 0.5).softmax(1) @ v for q, k, v in parts], 1)


def test_fixed_positions():
    line = lambda x: [f(x * 10_000 ** (-2 * i / 8)) for i in range(4) for f in (math.sin, math.cos)]  # noqa: E731
    assert_close(fixed_positions(5, 16)[5 * 3 + 2], torch.tensor(line(3) + line(2)))


def test_spatial_attention_is_a_post_norm_block(build):
    visual, maps = build("captions").visual, torch.randn(1, 4, 512)
    x, block = visual.embedder(maps[0]) + visual.positions, visual.block
    qkv = (x @ block.self_attn.in_proj_weight.T + block.self_attn.in_proj_bias).chunk(3, 1)
    x = block.norm1(x + block.self_attn.out_proj(attention(*qkv, 4)))
    assert_close(visual(maps)[0], block.norm2(x + block.linear2(block.linear1(x).relu())))


def test_the_cut_language_stream_is_bert(build):
    language = build("captions").language
    states, counts = language(language.frozen(TEXTS))
    plain = [language.bert(torch.tensor([ids]))[0][0, 1:-1] for ids in language.ids(TEXTS)]
    assert counts.tolist() == [3, 7, 1]
    assert_close(states, torch.cat(plain))


@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
@pytest.mark.parametrize("size", [(3, 5), (70, 196)])
def test_the_match_map_has_the_dense_forms_gradients(size, device):
    torch.manual_seed(0)
    counts = torch.randint(1, 12, (40,), device=device)
    v, w = (
        torch.randn(*s, 16, device=device, requires_grad=True) for s in (size, [int(counts.sum())])
    )
    dense = torch.stack([(v @ own.T).amax(1).mean(1) for own in w.split(counts.tolist())], 1)
    ours, slope = similarity(v, w, counts), torch.randn_like(dense)
    assert_close(ours, dense)
    assert_close(*(torch.autograd.grad(each, (v, w), slope) for each in (ours, dense)))


def test_the_losses():
    torch.manual_seed(0)
    s, held, others = torch.randn(4, 4), [0, 2, 2, 1], torch.tensor([[1, 2, 3, 0], [3, 3, 0, 1]])
    e, mean = (s / 0.5).exp(), lambda terms: torch.stack(list(terms)).mean()
    both = mean(-(e[i, i] / e[i].sum()).log() - (e[i, i] / e[:, i].sum()).log() for i in range(4))
    assert_close(losses.nt_xent(s, 0.5), both)
    hinges = mean(
        (s[i, j] - s[i, i] + 1).relu() + (s[k, i] - s[i, i] + 1).relu()
        for i, (j, k) in enumerate(others.T)
    )
    assert_close(losses.triplet(s, 1, others), hinges)
    relations = mean(-(e[i, p] / e[i].sum()).log() for i, p in enumerate(held))
    assert_close(losses.relation_loss(s, torch.tensor(held), 0.5), relations)
    objects = mean(
        -(e[i, p] / sum(e[k, p] for k in range(4) if k == i or held[k] != p)).log()
        for i, p in enumerate(held)
    )
    assert_close(losses.object_loss(s, torch.tensor(held), 0.5), objects)


def test_equal_scores_recall_nothing():
    assert set(losses.top("r", torch.ones(20, 20), torch.eye(20) > 0).values()) == {0}


def test_cross_attention_and_the_bilinear_operators(build):
    model, maps = build("relations"), torch.randn(2, 4, 512)
    head, frozen, seen = model.relations, model.language.frozen(TEXTS), model.visual(maps)[1]
    found = model.objects(maps, frozen, [1, 2])
    queries = torch.stack([model.query(model.language([each])[0].mean(0)) for each in frozen[1:]])
    assert_close(found[1:], attention(queries, model.key(seen), head.value(seen), 8))
    r = head.subspace(found)
    plain = torch.stack([r[2] @ (each / each.norm()) @ r[1] for each in head.operators])
    assert_close(head(found, torch.tensor([[2, 1]]))[0], plain)


def test_the_search_heads(build):
    model, maps = build("search"), torch.randn(1, 4, 512)
    frozen = model.language.frozen(TEXTS[:1])
    inputs = model.key(model.visual(maps))[0], model.query(model.language(frozen)[0])
    vectors = model.picture_vectors(maps), model.text_vectors(frozen)
    for (first, _, second), x, ours in zip(model.search, inputs, vectors, strict=True):
        plain = second(first(x).relu()).mean(0)
        assert_close(ours[0], plain / plain.norm())
