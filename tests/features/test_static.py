import gzip

import numpy as np
import pytest
import torch

import neurosem as ns

TABLE = {
    "alice": [1, 2, 3],
    "Paris": [4, 5, 6],
    "new york": [7, 8, 9],
    "007": [0.5, 0, -1],
    "café": [2, 2, 2],
    "us": [1, 0, 0],
    "US": [0, 1, 0],
}
TEXT = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in TABLE.items())
BINARY = [
    word.replace(" ", "_").encode() + b" " + np.array(row, "<f4").tobytes()
    for word, row in TABLE.items()
]
FORMS = {
    "glove.txt": TEXT.encode(),
    "header.vec": b"7 3\n" + TEXT.replace("\n", " \n").encode(),
    "windows.txt": b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode() + b"\r\n",
    "duplicate.txt": (TEXT + "alice 9 9 9").encode(),
    "tabs.txt": TEXT.replace(" ", "\t").replace("new\tyork", "new york").encode(),
    "glove.txt.gz": gzip.compress(TEXT.encode()),
    "word2vec.bin": b"7 3\n" + b"\n".join(BINARY) + b"\n",
    "gensim.bin.gz": gzip.compress(b"7 3\n" + b"".join(BINARY)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_table_gives_its_vectors(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    words = [word for word in TABLE if word != "US"][::-1]
    assert ns.load_embedding(tmp_path / name).embed(words).tolist() == [
        TABLE[word] for word in words
    ]


def test_the_lookup_order(tmp_path, caplog):
    (tmp_path / "v.txt").write_text(TEXT, encoding="utf-8")
    embedding = ns.load_embedding(tmp_path / "v.txt")
    items = ["ALICE,", "paris", "cafe\u0301", "US", "alice paris", "zebra"]
    assert embedding.embed(items).tolist() == [
        [1, 2, 3],
        [4, 5, 6],
        [2, 2, 2],
        [1, 0, 0],
        [2.5, 3.5, 4.5],
        [0, 0, 0],
    ]
    assert embedding.known(items).tolist() == [True] * 5 + [False]
    assert "zebra" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"9 3\n" + TEXT.encode(), "ends after 7 of its 9"),
        (FORMS["word2vec.bin"][:-9], "ends after 6 of its 7"),
        (TEXT.encode() + b"short 1 2\n", "row 8 has 2 numbers"),
        (b"<html>Not found</html>", "does not hold"),
        (b"alice nan 1 2\n", "not finite"),
    ],
)
def test_a_damaged_table_is_named(tmp_path, content, message):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(ns.InputError, match=f"v.txt.*{message}"):
        ns.load_embedding(tmp_path / "v.txt").embed(["alice"])


def test_real_word2vec_and_glove(shared):
    king, queen, carrot = ns.load_embedding(
        shared / "vectors/word2vec-googlenews-subset.bin"
    ).embed(["king", "queen", "carrot"])
    assert king @ queen == pytest.approx(0.651, abs=1e-3)
    assert king @ carrot < 0.2
    for name, skip in (
        ("test_glove.txt", 0),
        ("glove50_4k.txt", 1),
        ("crime-and-punishment.vec", 1),
    ):
        rows = [
            line.split()
            for line in (shared / "vectors" / name).read_text("utf-8").splitlines()[skip:]
        ]
        rows = [row for row in rows if not row[0].isupper()]
        found = ns.load_embedding(shared / "vectors" / name).embed([row[0] for row in rows])
        np.testing.assert_array_equal(found, np.array([row[1:] for row in rows], np.float32))


def test_a_transformer_averages_an_items_own_tokens_whatever_its_batch():
    from transformers import AutoModel, AutoTokenizer

    name, items = (
        "sentence-transformers/all-MiniLM-L6-v2",
        ["rabbit", "a curiouser and curiouser tale", "dinah"],
    )
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    with torch.no_grad():
        expected = [
            model(**tokenizer(item, return_tensors="pt")).last_hidden_state[0, 1:-1].mean(0)
            for item in items
        ]
    np.testing.assert_allclose(
        ns.load_embedding(f"hf:{name}").embed(items), torch.stack(expected), atol=1e-4
    )


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ns.InputError, match="Cannot load the model"):
        ns.load_embedding(f"hf:{tmp_path}").embed(["word"])
