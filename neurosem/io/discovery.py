"""Which files of a dataset are the recordings to fit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from neurosem.data.errors import InputError
from neurosem.io.bids import BidsFile, matching, natural, read_json, same_label

type Selection = Mapping[str, Sequence[str]]

_ENDINGS = {
    "bold": (".nii", ".nii.gz", ".func.gii", ".dtseries.nii", ".ptseries.nii", ".npy", ".h5"),
    "ieeg": (".edf", ".vhdr", ".fif"),
    "timeseries": (".tsv", ".ptseries.nii", ".npy", ".h5"),
}
_NOT_RECORDINGS = ("confounds", "motion", "physio")
_IDENTITY = ("sub", "ses", "task", "acq", "ce", "dir", "run")  # the rest are versions of one run
_PREFERRED = {"part": ("", "mag"), "echo": ("",), "desc": ("preproc",)}


def list_recordings(folder: Path) -> list[BidsFile]:
    """Every time series in a dataset's ``func`` and ``ieeg`` folders."""
    paths = [
        path
        for above in ("sub-*", "sub-*/ses-*")
        for kind in ("func", "ieeg")
        for path in folder.glob(f"{above}/{kind}/sub-*")
    ]
    return [
        file
        for file in map(BidsFile.of, paths)
        if file.entities.get("ext") in _ENDINGS.get(file.entities.get("suffix", ""), ())
        and file.entities.get("desc") not in _NOT_RECORDINGS
    ]


def find_recordings(
    root: Path, folder: str | None, pattern: str | None
) -> tuple[Path, list[BidsFile]]:
    """The folder that holds the recordings, and its recordings.

    Unless told, that is the one derivative with any, or else the dataset itself.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a folder.")
    if pattern is not None:
        found = {root: list(matching(root, pattern))}
    elif folder is not None:
        found = {root / folder: list_recordings(root / folder)}
    else:
        derivatives = [root / "derivatives", *sorted(root.glob("derivatives/*/"))]
        found = {each: files for each in derivatives if (files := list_recordings(each))}
        found = found or {root: list_recordings(root)}
    if len(found) > 1:
        choices = ", ".join(f'"{each.relative_to(root).as_posix()}"' for each in found)
        raise InputError(
            f"{root} has recordings in {choices}. Choose one as `folder` under [recordings]."
        )
    [(place, files)] = found.items()
    if not files:
        wanted = (
            pattern
            or "sub-*/[ses-*/]func/*_bold.nii.gz, GIFTI, CIFTI or *_timeseries.tsv, or ieeg/*_ieeg.*"
        )
        raise InputError(f"{place} has no recordings. They are looked for as {wanted}.")
    return place, sorted(files, key=lambda file: natural(str(file.path)))


def raw_datasets(root: Path) -> list[Path]:
    """Where a derivative's events may lie: the raw datasets that it links to, holds or lies in."""
    description = root / "dataset_description.json"
    links = read_json(description).get("DatasetLinks") if description.is_file() else None
    linked = links.get("raw") if isinstance(links, dict) else None
    above = [each.parent for each in (root, root.parent) if each.name == "derivatives"]
    places = [
        root / "sourcedata/raw",
        *above,
        *([root / str(linked).removeprefix("file://")] if linked else []),
    ]
    return [place for place in places if place.is_dir()]


def numbered(files: Sequence[BidsFile]) -> list[BidsFile]:
    """The files with an ``index`` entity: the run's place, from 1, among its subject's of its task."""
    runs: defaultdict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
    indexed = []
    for file in files:
        own = runs[file.entities["sub"], file.entities.get("task", "")]
        if _identity(file) not in own:
            own.append(_identity(file))
        indexed.append(
            BidsFile(file.path, {**file.entities, "index": str(own.index(_identity(file)) + 1)})
        )
    return indexed


def select(files: Sequence[BidsFile], wanted: Selection, unwanted: Selection) -> list[BidsFile]:
    """The files with one of the wanted values of each entity, and none of the unwanted."""

    def has(file: BidsFile, key: str, values: Sequence[str]) -> bool:
        return any(same_label(file.entities.get(key, ""), value) for value in values)

    for key, values in wanted.items():
        for value in values:
            if not any(has(file, key, [value]) for file in files):
                present = sorted(
                    {file.entities[key] for file in files if key in file.entities}, key=natural
                )
                raise InputError(
                    f"No recording has {key}-{value}. The {key} values are: "
                    f"{', '.join(present[:30]) or 'none'}."
                )
    kept = [
        file
        for file in files
        if all(has(file, *each) for each in wanted.items())
        and not any(has(file, *each) for each in unwanted.items())
    ]
    if not kept:
        raise InputError(f"No recording is left with {dict(wanted)} and without {dict(unwanted)}.")
    return kept


def one_version(files: Sequence[BidsFile]) -> list[list[BidsFile]]:
    """Each run's files in the one version that is fitted: one file, or its two hemispheres.

    Magnitude goes before phase, combined echoes before single ones, and ``desc-preproc`` before
    other descriptions. Any other choice is the user's.
    """
    if len({file.entities.get("suffix") == "ieeg" for file in files}) > 1:
        raise InputError(
            'The dataset has both fMRI and iEEG. Choose with select = { suffix = "ieeg" }, or "bold", '
            "under [recordings]."
        )
    runs: defaultdict[tuple[str, ...], list[BidsFile]] = defaultdict(list)
    for file in files:
        runs[_identity(file)].append(file)
    chosen = []
    for versions in runs.values():
        for key, preferred in _PREFERRED.items():
            versions = [f for f in versions if f.entities.get(key, "") in preferred] or versions
        keys = sorted({key for f in versions for key in f.entities} - {"hemi", *_IDENTITY})
        differing = {key: sorted({f.entities.get(key, "") for f in versions}) for key in keys}
        if choices := [
            f"{key} = one of {values}" for key, values in differing.items() if len(values) > 1
        ]:
            raise InputError(
                f"{versions[0].path} is one of several versions of its run. Choose with "
                f"`select` under [recordings]: {'; '.join(choices)}."
            )
        sides = sorted(file.entities.get("hemi", "") for file in versions)
        if sides != (["L", "R"] if versions[0].path.suffix == ".gii" else sides[:1]):
            cause = (
                "needs both hemispheres, hemi-L and hemi-R" if len(sides) == 1 else "is there twice"
            )
            raise InputError(f"The run of {versions[0].path} {cause}.")
        chosen.append(sorted(versions, key=lambda file: file.entities.get("hemi", "")))
    return chosen


def _identity(file: BidsFile) -> tuple[str, ...]:
    labels = {key: file.entities.get(key, "") for key in _IDENTITY}
    return tuple((labels | {"run": labels["run"].lstrip("0")}).values())
