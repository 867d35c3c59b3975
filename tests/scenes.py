"""A tiny BERT, and generated pictures of two coloured squares with captions and scene graphs."""

import json

import numpy as np
import torch
from PIL import Image
from transformers import BertConfig, BertModel, BertTokenizer

THINGS = {"red": "dog.n.01", "green": "tree.n.01", "blue": "car.n.01"}
VOCABULARY = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    *THINGS,
    "above",
    "under",
    "a",
    "square",
]


def tiny_bert(folder):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "intermediate_size": 64,
    }
    BertModel(BertConfig(vocab_size=len(VOCABULARY), **sizes)).save_pretrained(folder)
    BertTokenizer(vocab={word: i for i, word in enumerate(VOCABULARY)}).save_pretrained(folder)
    return {
        "language": str(folder), "cnn": "resnet10t", "pretrained": False, "size": 64, "width": 32,
        "heads": 4, "layers": 2, "batch": 9, "held_out": 8, "epochs": 2, "rate": 1e-3,
        "min_count": 0, "min_triplets": 1, "precision": "float32",
    }  # fmt: skip


def scenes(root, count):
    """Which square is above the other shows only in the picture."""
    rng, captions, graphs = np.random.default_rng(0), [], []
    (root / "images").mkdir(parents=True)
    for key in range(count):
        canvas, pair = np.zeros((64, 64, 3), np.uint8), rng.permutation(3)[:2]
        for half, channel in enumerate(pair):
            top, left = 32 * half + rng.integers(8), rng.integers(40)
            canvas[top : top + 24, left : left + 24, channel] = 255
        Image.fromarray(canvas).save(root / f"images/{key}.png")
        upper, lower = (
            {
                "name": (name := list(THINGS)[c]),
                "synsets": [THINGS[name]],
                "object_id": int(3 * key + c),
            }
            for c in pair
        )
        a, b = upper["name"], lower["name"]
        captions += [
            {"image_id": key, "caption": c} for c in (f"{a} above {b}", f"a {b} square under {a}")
        ]
        links = [(upper, "ABOVE", lower), (lower, "under", upper)]
        graphs.append(
            {
                "image_id": key,
                "relationships": [{"subject": s, "predicate": p, "object": o} for s, p, o in links],
            }
        )
    images = [{"id": key, "file_name": f"{key}.png"} for key in range(count)]
    (root / "captions.json").write_text(json.dumps({"images": images, "annotations": captions}))
    (root / "relationships.json").write_text(json.dumps(graphs))
    return root
