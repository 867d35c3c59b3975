"""Small simulated BIDS datasets."""

import json

import nibabel as nib
import numpy as np
import pandas as pd

TR = 2.0
AFFINE = np.array([[3.0, 0, 0, -6], [0, 3, 0, -9], [0, 0, 4, 2], [0, 0, 0, 1]])
SHAPE = (4, 3, 2)
WORDS = [f"w{i}" for i in range(60)]
QUICK = {"fit": {"permutations": 200}, "delays": [4], "report": False}


def story(seed, seconds=190):
    """Words at a pace that comes and goes."""
    rng = np.random.default_rng(seed)
    onset = np.round(np.cumsum(rng.exponential(0.4, 2000) + 4 * (rng.random(2000) < 0.03)), 3)
    onset = onset[onset < seconds]
    return pd.DataFrame({"onset": onset, "duration": 0.2, "word": rng.choice(WORDS, len(onset))})


def response(onsets, n, sites, seed, tr=TR, start=0.0, delay=4.0, noise=0.5):
    """(n, sites) in raw units. Every other site counts the words of one sample, `delay` ago."""
    rng = np.random.default_rng(seed)
    counts = np.histogram(onsets, start - delay + tr * np.arange(n + 1))[0]
    signal = (counts - counts.mean()) / counts.std()
    data = signal[:, None] * (np.arange(sites) % 2 == 0) + noise * rng.standard_normal((n, sites))
    return (1000 + 10 * data).astype(np.float32)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if isinstance(content, pd.DataFrame):
        content.to_csv(path, sep="\t", index=False, na_rep="n/a")
    elif isinstance(content, dict):
        path.write_text(json.dumps(content))
    elif isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        content.to_filename(path)
    return path


def volume(data, tr=TR, unit="sec", affine=AFFINE):
    image = nib.Nifti1Image(data.T.reshape(*SHAPE, -1), affine)
    image.header.set_zooms((*image.header.get_zooms()[:3], tr))
    image.header.set_xyzt_units("mm", unit)
    return image


def regions(data):
    return pd.DataFrame(data).add_prefix("area")


def dataset(root, subjects=("01",), stories=3, n=100, save=None):
    """One task a story, with inherited events. `save(stem, data)` writes a run; NIfTI by default."""
    write(root / "dataset_description.json", {"Name": "simulated", "BIDSVersion": "1.10.0"})
    for index in range(stories):
        events = story(index)
        write(root / f"task-s{index}_events.tsv", events)
        write(root / f"task-s{index}_bold.json", {"RepetitionTime": TR})
        for number, subject in enumerate(subjects):
            data = response(events["onset"], n, 24, [index, number])
            stem = f"{root}/sub-{subject}/func/sub-{subject}_task-s{index}"
            if save is None:
                write(root / f"{stem}_bold.nii.gz", volume(data))
            else:
                save(stem, data)
    return root


def textgrid(events, tier="words"):
    """Praat's short form."""
    rows = [
        f'{e.onset}\n{e.onset + 0.0005:.4f}\n"{e.word}"'
        for e in events.drop_duplicates("onset").itertuples()
    ]
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    head += f'0\n9999\n<exists>\n1\n"IntervalTier"\n"{tier}"\n0\n9999'
    return "\n".join([head, str(len(rows)), *rows, ""])
