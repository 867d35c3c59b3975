import json

import numpy as np
import pandas as pd
import pytest

import neurosem as ns

CLEAN = "onset\tduration\tword\n0.5\t0.25\tAlice\n1.25\t0.5\twas\n2\t0.125\there\n"
WHISPER = [
    {"word": " Alice", "start": 0.5, "end": 0.75},
    {"word": " was", "start": 1.25, "end": 1.75},
    {"word": " here", "start": 2, "end": 2.125},
]
CHRONOLOGICAL = """"Praat chronological TextGrid text file"
0 3   ! Time domain.
2   ! Number of tiers.
"TextTier" "beats" 0 3
"IntervalTier" "word" 0 3
2 0 0.5001
  "{BR}"
2 0.5 0.75
  "Alice"
1 0.8
  "loud!"
! word 2:
2 1.25 1.75
  "was"
2 2 2.125
  "here"
"""
FORMS = {
    "bom.tsv": "\ufeff" + CLEAN,
    "crlf.tsv": CLEAN.replace("\n", "\r\n"),
    "empty-rows.tsv": "\n" + CLEAN.replace("\n1.25", "\n\t\t\n\n1.25") + "\n\n",
    "headers.tsv": CLEAN.replace("onset\tduration\tword", " Onset (s) \tDURATION\t Word"),
    "german.csv": CLEAN.replace("\t", ";").replace(".", ","),
    "commas.tsv": CLEAN.replace("\t", ","),
    "title.tsv": "Story one\n" + CLEAN,
    "r.tsv": '"onset"\t"duration"\t"word"\n0.5\t0.25\t"Alice"\n1.25\t0.5\t"was"\n2\t0.125\t"here"\n',
    "unsorted.tsv": "onset\tduration\tword\n2\t0.125\there\n0.5\t0.25\tAlice\n1.25\t0.5\twas\n",
    "start-end.csv": ",word,start,end\n0,Alice,0.5,0.75\n1,sp,0.75,1.25\n2,was,1.25,1.75\n3,here,2,2.125\n",
    "items.tsv": "item\tonset\toffset\nAlice\t0.5\t0.75\nwas\t1.25\t1.75\nhere\t2\t2.125\n",
    "padded-gentle.csv": "Alice,alice,0.5,0.75,\nwas,was,1.25,1.75,\nhere,here,2,2.125,\n",
    "gentle.csv": "so,,,\r\nAlice,<unk>,0.5,0.75\r\nwas,was,1.25,1.75\r\nhere,here,2,2.125\r\n",
    "chronological.TextGrid": CHRONOLOGICAL,
    "whisper.json": json.dumps({"segments": [{"words": WHISPER[:2]}, {"words": WHISPER[2:]}]}),
}


def read(tmp_path, text, name="events.tsv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return ns.read_events(tmp_path / name)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_table(tmp_path, name):
    expected = pd.DataFrame(
        {"onset": [0.5, 1.25, 2], "duration": [0.25, 0.5, 0.125], "word": ["Alice", "was", "here"]}
    )
    pd.testing.assert_frame_equal(read(tmp_path, FORMS[name], name), expected)


@pytest.mark.parametrize("delimiter", "\t,")
def test_words_stay_as_typed(tmp_path, delimiter):
    words = ["null", "None", "nan", "NA", "true", "007", '"', "1e3", '"Oh', "sp", "n/a"]
    text = "onset\tduration\tword\n" + "".join(
        f"{i}\tn/a\t{word}\n" for i, word in enumerate(words)
    )
    table = read(tmp_path, text.replace("\t", delimiter))
    assert table["word"][:-1].tolist() == words[:-1]
    assert table["word"].isna().tolist() == [False] * 10 + [True]


@pytest.mark.parametrize("delimiter", "\t,")
def test_a_cell_may_hold_a_line_break(tmp_path, delimiter):
    text = 'onset\tduration\tnote\tword\n1\t1\t"two\nlines"\ta\n2\t1\tn/a\t"\n3\t1\tn/a\t"\n'
    assert read(tmp_path, text.replace("\t", delimiter))["word"].tolist() == ["a", '"', '"']


def test_negative_onsets_and_other_columns_are_kept(tmp_path):
    table = read(tmp_path, "onset\tduration\ttrial_type\tPitch\n-2\t0\t1\t110.5\n3\tn/a\t02\tn/a\n")
    assert table["onset"].tolist() == [-2, 3]
    assert table["trial_type"].tolist() == ["1", "02"]
    np.testing.assert_array_equal(table["Pitch"], [110.5, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onset\tduration\tword\n500\t250\ta\n900\t300\tb\n", "milliseconds"),
        (CLEAN + "1e12\t1\tlate\n", "beyond the limit"),
        (CLEAN + "soon\t1\tlate\n", "line 5: onset is 'soon'"),
        (CLEAN + "3\t-1\tlate\n", "ends before it starts"),
        (CLEAN + "3\t1\ttwo\twords\n", "line 5 has 4 cells"),
        (CLEAN + "1,234\t1\tlate\n", "not a number"),
        ("time\tword\n1\ta\n", "no `onset`"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(ns.InputError, match=f"events.tsv.*{message}"):
        read(tmp_path, text)


def test_whisper_without_word_times_is_refused(tmp_path):
    with pytest.raises(ns.InputError, match="word timestamps"):
        read(
            tmp_path,
            json.dumps({"segments": [{"start": 0, "end": 4, "text": "Alice was here"}]}),
            "a.json",
        )


def test_a_textgrid_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(ns.InputError, match="ends too soon"):
        read(tmp_path, CHRONOLOGICAL[:-8], "a.TextGrid")


def test_quotes_and_line_breaks_in_labels_and_a_named_tier(shared):
    path = shared / "transcripts/praatio/bobby_words_with_newlines.TextGrid"
    with pytest.raises(ns.InputError, match="has the tiers"):
        ns.read_events(path, tier="syllable")
    assert [word.strip('"').split()[0].strip('"') for word in ns.read_events(path)["word"]] == [
        "BOBBY",
        "RIPPED",
        "THE",
        "LEDGER",
    ]


def test_the_alice_textgrid_has_the_words_of_its_events(shared):
    grid = ns.read_events(next(shared.glob("alice/original/*/*.TextGrid")))
    events = ns.read_events(shared / "alice/bids/task-alice_events.tsv")
    assert grid["word"].tolist() == events["word"].tolist()
    np.testing.assert_allclose(grid["onset"] - 20, events["onset"], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("mary", "mary rolled the barrel"),
        ("mary_longfile", "mary rolled the barrel"),
        ("bobby_words", "BOBBY RIPPED THE LEDGER"),
        ("damon_set_test", "damon fried the omelet"),
    ],
)
def test_textgrids_long_short_and_utf16(shared, name, words):
    table = ns.read_events(shared / f"transcripts/praatio/{name}.TextGrid")
    assert " ".join(table["word"].dropna()) == words
    assert ("phoneme" in table) == (name != "bobby_words")


@pytest.mark.parametrize("section", [1, 2, 4])
def test_the_little_prince_has_no_marks_among_its_words(shared, section):
    words = ns.read_events(shared / f"transcripts/little-prince/lppEN_section{section}.TextGrid")[
        "word"
    ]
    assert 1400 < len(words) < 1800
    assert words.str.contains(r"\w").all()
    assert not words.str.contains(r"^\s|\\|#").any()


@pytest.mark.parametrize(
    ("story", "rows", "unaligned"), [("lucy", 1607, 22), ("merlin", 2245, 111)]
)
def test_gentle_counts_its_unaligned_words(shared, story, rows, unaligned):
    table = ns.read_events(shared / f"transcripts/gentle/{story}_align.csv")
    assert (len(table), table.attrs["unaligned"]) == (rows - unaligned, unaligned)


def test_the_podcast_transcript(shared):
    assert (
        len(ns.read_events(shared / "bids-layouts/ds005574/stimuli/spectral/transcript.tsv"))
        == 5136
    )
