"""Feature extraction beside the usual ways, with equal vectors. The inputs are simulated.

python benchmarks/features.py [tables] [language] [pictures]
"""

import multiprocessing
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from timing import header, row, timed  # isort: skip

import numpy as np

import neurosem as ns

STORY = 2000


def memory(key: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) / 1e3


def read_table(library: str, path: Path, words: list[str]):
    """Seconds, megabytes added at the peak, and vectors, in a fresh process."""
    if library == "gensim":
        from gensim.models import KeyedVectors

        def read():
            return KeyedVectors.load_word2vec_format(path, binary=path.suffix == ".bin")[words]
    else:
        load = ns.load_embedding

        def read():
            return load(path).embed(words)

    before = memory("VmRSS")
    seconds, vectors = timed(read, repeats=1)
    return seconds, memory("VmHWM") - before, vectors


def tables(folder: Path) -> None:
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((1000, 300)).astype(np.float32)
    text = [" ".join(f"{x:.5f}" for x in each).encode() for each in vectors]
    header("Table", "neurosem, s", "gensim, s", "Ratio", "neurosem, MB", "gensim, MB")
    for name, count, rows in (
        ("v.txt", 400_000, text),
        ("v.bin", 3_000_000, [each.tobytes() for each in vectors]),
    ):
        with (folder / name).open("wb") as file:
            file.write(b"%d 300\n" % count)
            file.writelines(b"word%d %s\n" % (i, rows[i % 1000]) for i in range(count))
        words = [f"word{i}" for i in rng.integers(count, size=STORY)]
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
        ) as pool:
            ours, theirs = pool.map(
                read_table, ("neurosem", "gensim"), [folder / name] * 2, [words] * 2
            )
        np.testing.assert_array_equal(ours[2], theirs[2])
        times = [f"{ours[0]:.2f}", f"{theirs[0]:.1f}", f"{theirs[0] / ours[0]:.1f}"]
        row([f"{count:,} x 300, {name[2:]}", *times, f"{ours[1]:.0f}", f"{theirs[1]:.0f}"])
        (folder / name).unlink()


def twice(extract):
    """The time of a first extraction, and of a second."""
    (first, vectors), (second, again) = timed(extract, repeats=1), timed(extract, repeats=1)
    np.testing.assert_array_equal(vectors, again)
    return first, second, vectors


def language(
    folder: Path, name: str = "openai-community/gpt2", context: int = 128, every: int = 20
) -> None:
    """The loop shows each word the same tokens as neurosem does. It is timed on a share of them."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    common = [word for i in range(300, 6000) if (word := tokenizer.decode(i).strip()).isalpha()]
    words = [str(word) for word in np.random.default_rng(0).choice(common, STORY)]
    first, second, ours = twice(
        lambda: ns.load_embedding(f"hf:{name}", context=context).embed_story(words)
    )

    @torch.inference_mode()
    def loop():
        tokens, vectors, stride = [], [], context // 2
        for index, word in enumerate(words):
            own, start = (
                tokenizer(" " + word)["input_ids"],
                -(-max(0, len(tokens) - context) // stride) * stride,
            )
            tokens += own
            if index % every == 0:
                states = model(
                    torch.tensor([[tokenizer.bos_token_id, *tokens[start:]]])
                ).last_hidden_state
                vectors.append(states[0, -len(own) :].mean(0))
        return torch.stack(vectors)

    slow, theirs = timed(loop, repeats=1)
    np.testing.assert_allclose(ours[::every], theirs, atol=1e-2)
    header("Model", "First, s", "Second, s", f"Loop, s (from one word in {every})", "Ratio")
    row(
        [
            f"{name}, context {context}",
            f"{first:.2f}",
            f"{second:.3f}",
            f"{slow * every:.0f}",
            f"{slow * every / first:.0f}",
        ]
    )


def pictures(folder: Path) -> None:
    """Loading the weights is left out on both sides. The bare pass gets the better of two batches."""
    import timm
    import torch
    from PIL import Image

    rng, paths = np.random.default_rng(0), [folder / f"{i}.jpg" for i in range(104)]
    for path in paths:
        Image.fromarray(rng.integers(256, size=(40, 50, 3), dtype=np.uint8)).resize(
            (500, 375)
        ).save(path)
    header("Model", "Pictures/s", "Bare forward pass", "Share", "First, s", "Second, s")
    for name, count in (
        ("vgg16.tv_in1k", 8),
        ("densenet121.tv_in1k", 32),
        ("mobilenetv2_100.ra_in1k", 96),
    ):
        embedding = ns.load_embedding(f"image:{name}")
        model = (
            timm.create_model(name, pretrained=True).eval().to(memory_format=torch.channels_last)
        )
        embedding.embed(paths[-8:])

        @torch.inference_mode()
        def bare(size, model=model, count=count):
            batch = torch.zeros(size, 3, 224, 224).to(memory_format=torch.channels_last)
            return timed(lambda: [model.forward_features(batch) for _ in range(count // size)], 1)[
                0
            ]

        rounds = []
        for _ in range(5):  # in turn, because a shared machine's speed drifts
            shutil.rmtree(folder / "features")
            rounds.append([*twice(partial(embedding.embed, paths[:count]))[:2], bare(4), bare(8)])
        first, second, *passes = np.median(rounds, axis=0)
        rates = [f"{count / first:.1f}", f"{count / min(passes):.1f}", f"{min(passes) / first:.0%}"]
        row([name, *rates, f"{first:.2f}", f"{second:.3f}"])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("tables", "language", "pictures"):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["NEUROSEM_CACHE"] = scratch
            {"tables": tables, "language": language, "pictures": pictures}[part](Path(scratch))
