import gzip

import numpy as np
import pandas as pd
import pytest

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


@pytest.fixture(scope="module")
def gensim():
    return pytest.importorskip("gensim", reason="needs gensim, from conda-forge")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("word2vec-googlenews-subset.bin", {"binary": True}),
        ("test_glove.txt", {"no_header": True}),
        ("lee_fasttext.vec", {}),
    ],
)
def test_tables_equal_gensim(shared, gensim, name, options):
    theirs = gensim.models.KeyedVectors.load_word2vec_format(shared / "vectors" / name, **options)
    words = [word for word in theirs.index_to_key if not word.isupper()]
    for source in (shared / "vectors" / name, theirs):
        np.testing.assert_array_equal(ns.load_embedding(source).embed(words), theirs[words])


@pytest.mark.parametrize(
    "name", ["lee_fasttext.bin", "lee_fasttext_new.bin", "crime-and-punishment.bin"]
)
def test_fasttext_models_have_vectors_for_unseen_words(shared, gensim, name):
    theirs = gensim.models.fasttext.load_facebook_vectors(str(shared / "vectors" / name))
    words = [theirs.index_to_key[20], "unheardofness", "раскольничать"]
    ours = ns.load_embedding(shared / "vectors" / name)
    np.testing.assert_array_equal(ours.embed(words), theirs[words])
    assert ours.known(words).all()


def test_a_saved_gensim_model_is_unpickled_only_when_asked_for(gensim, tmp_path):
    model = gensim.models.Word2Vec([["alice", "was", "here"]], vector_size=4, min_count=1)
    model.save(str(tmp_path / "w.model"))
    with pytest.raises(ns.InputError, match="format=gensim"):
        ns.load_embedding(tmp_path / "w.model").embed(["alice"])
    found = ns.load_embedding(f"{tmp_path}/w.model,format=gensim").embed(["alice"])
    np.testing.assert_array_equal(found, model.wv[["alice"]])


def test_a_downloader_name_reads_the_downloaded_table(gensim, tmp_path, monkeypatch):
    downloader = pytest.importorskip("gensim.downloader")

    def download(name, return_path):
        if name != "tiny":
            raise ValueError("Incorrect model/corpus name")
        (tmp_path / name).mkdir()
        (tmp_path / "tiny/tiny.gz").write_bytes(FORMS["gensim.bin.gz"])
        return str(tmp_path / "tiny/tiny.gz")

    monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path))
    monkeypatch.setattr(downloader, "load", download)
    for _ in range(2):  # the second time there is nothing to download
        assert ns.load_embedding("gensim:tiny").embed(["alice"]).tolist() == [[1, 2, 3]]
    with pytest.raises(ns.InputError, match="Cannot download gensim:other"):
        ns.load_embedding("gensim:other")


@pytest.mark.parametrize(
    "text",
    [
        "word,size,speed\nnull,1,2.5\ncat,3,4\n",
        "null,1,2.5\ncat,3,4\n",
        ",0,1\nnull,1,2.5\ncat,3,4\n",
        ",word,a,b\n0,null,1,2.5\n1,cat,3,4\n2,dog,5,\n",
        "Word;size;speed\r\nnull;1;2,5\r\ncat;3;4\r\n",
        "null,cat\n1,3\n2.5,4\n",
        ",null,cat\n0,1,3\n1,2.5,4\n",
    ],
)
def test_a_users_table_by_row_or_by_column(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert ns.load_embedding(tmp_path / "t.csv").embed(["null", "cat", "dog"]).tolist() == [
        [1, 2.5],
        [3, 4],
        [0, 0],
    ]


def test_the_metasema_tables_and_the_same_in_memory(shared):
    path = shared / "metasema/features/fast text.csv"
    table = pd.read_csv(path)
    for source in (path, table, table.T, dict(table.items())):
        found = ns.load_embedding(source).embed(table.columns.str.upper())
        np.testing.assert_allclose(found, table.T, atol=1e-7)
