"""The output folder: maps, models and records, written so that nothing is lost or mixed up."""

import json
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from neurosem import __version__
from neurosem.app.config import Config
from neurosem.app.findings import STATS, Findings
from neurosem.app.job import GROUP, Job
from neurosem.app.naming import bids_labels, changed, settings_of, subject_label
from neurosem.data.errors import InputError
from neurosem.data.sites import Electrodes, Sites
from neurosem.io.bids import file_name, natural, read_json
from neurosem.io.files import move, read_text, require, write_text
from neurosem.io.sites import write_map
from neurosem.io.tables import write_table
from neurosem.viz.figures import save
from neurosem.viz.painting import save_paintings
from neurosem.viz.report import page

RECORD_VERSION = 1
_LIBRARIES = ("torch", "numpy", "scipy", "pandas", "nibabel", "nilearn", "transformers")
# BIDS has no suffixes for these yet.
_IGNORED = (
    "*_statmap.*",
    "*_model.h5",
    "*_provenance.json",
    "*_config.toml",
    "*_set-*",
    "*_maps.h5",
    "*_desc-*.tsv",
    "*.png",
    "*_report.html",
    "scores.tsv",
    GROUP,
)
_SUBJECTS = "sub-*/*"


class Derivatives:
    """One analysis in an output folder that others may share."""

    def __init__(self, root: Path, config: Config, dataset: Path, of_group: bool) -> None:
        assert config.name is not None
        self.root, self._name, self._config, self._dataset = root, config.name, config, dataset
        self._of_group = of_group
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is a file. The output needs a folder.")
        description = root / "dataset_description.json"
        makers = read_json(description).get("GeneratedBy", []) if description.exists() else None
        foreign = makers is not None and "neurosem" not in [each.get("Name") for each in makers]
        if foreign or root.resolve() == dataset.resolve():
            raise InputError(
                f"{root} holds another dataset. Give the output a folder of its own, such as "
                f"{dataset / 'derivatives/neurosem'}."
            )
        self._check_name()

    def path(self, job: Job, suffix: str, extension: str) -> Path:
        """Where a job's model or record lies."""
        kind = "ieeg" if isinstance(job.sites.geometry, Electrodes) else "func"
        folder = self.root / (f"sub-{self._entities(job)['sub']}/{kind}" if job.subject else GROUP)
        return folder / file_name(self._entities(job), suffix, extension)

    def hidden(self, job: Job, suffix: str, extension: str) -> Path:
        """Where a job's working file lies."""
        return self.root.absolute() / ".neurosem" / self.path(job, suffix, extension).name

    @contextmanager
    def claim(self, job: Job) -> Iterator[None]:
        """Wait until no other process works on this job."""
        with self._lock(self.path(job, "job", "").name):
            yield

    def is_current(self, job: Job, inputs: Mapping[str, str]) -> bool:
        """Whether the job was finished from these very inputs, and its files are all there."""
        path = self.path(job, "provenance", ".json")
        if not path.is_file():
            return False
        record = read_json(path)
        whole = record["Complete"] and all(
            path.with_name(name).is_file() for name in record["Outputs"]
        )
        return bool(
            whole and record["Inputs"] == inputs and record["Versions"]["neurosem"] == __version__
        )

    def write(self, job: Job, findings: Findings, inputs: Mapping[str, str]) -> None:
        """Write all of a job's files aside, and only then move them into place, the record last."""
        final = self.path(job, "provenance", ".json")
        draft = self.root / ".neurosem" / final.stem
        shutil.rmtree(draft, ignore_errors=True)  # what a killed run left
        draft.mkdir(parents=True)
        try:
            self._write_files(draft, job, findings)
            outputs = sorted(path.name for path in draft.iterdir())
            _write_json(draft / final.name, self._record(job, findings, inputs, outputs))
            with self._lock("folder"):
                self._check_name()
                self._describe()
                final.parent.mkdir(parents=True, exist_ok=True)
                earlier = read_json(final) if final.is_file() else {"Outputs": []}
                if final.is_file():
                    _write_json(final, earlier | {"Complete": False})
                for name in [*outputs, final.name]:
                    move(draft / name, final.with_name(name))
                for name in set(earlier["Outputs"]) - set(outputs):
                    final.with_name(name).unlink(missing_ok=True)
                for stale in final.parent.glob(f"*desc-{self._name}_set-*"):  # the old fit's maps
                    stale.unlink()
                self._section(job).unlink(missing_ok=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def scores(self) -> pd.DataFrame:
        """Rewrite scores.tsv from the records of all analyses, and return this one's rows."""
        with self._lock("folder"):
            rows = [record["Scores"] for record in self._records("*") if record["Complete"]]
            rows.sort(key=lambda row: (row["analysis"], natural(row["subject"])))
            table = pd.DataFrame(rows).astype({"n_significant": "Int64", "n_gain": "Int64"})
            write_table(self.root / "scores.tsv", table)
        return (
            table[table["analysis"] == self._name].dropna(axis=1, how="all").reset_index(drop=True)
        )

    def is_drawn(self, job: Job) -> bool:
        """Whether the job has its section of the report."""
        return self._section(job).is_file()

    def keep_section(self, job: Job, html: str) -> None:
        """Keep the job's section until it is fitted again."""
        write_text(self._section(job), html)

    def report(self, head: str) -> Path:
        """Write the report of all finished jobs."""
        folder = self.root / GROUP if self._of_group else self.root
        path = folder / f"desc-{self._name}_report.html"
        with self._lock("folder"):
            pattern = f"{'' if self._of_group else 'sub-*_'}desc-{self._name}_section.html"
            kept = sorted((self.root / ".neurosem").glob(pattern), key=lambda p: natural(p.name))
            write_text(path, page(f"neurosem: {self._name}", [head, *map(read_text, kept)]))
        return path

    def _section(self, job: Job) -> Path:
        return self.hidden(job, "section", ".html")

    def _lock(self, name: str) -> FileLock:
        (self.root / ".neurosem").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / ".neurosem" / f"{name}.lock")

    def _records(
        self, name: str, folders: Sequence[str] = (_SUBJECTS, GROUP)
    ) -> Iterator[dict[str, Any]]:
        for folder in folders:
            for path in self.root.glob(
                f"{folder}/*desc-{name}_provenance.json", case_sensitive=False
            ):
                if not path.name.startswith("."):
                    yield read_json(path)

    def _check_name(self) -> None:
        """Refuse a name that other settings, or another dataset, already have at this level."""
        for record in islice(
            self._records(self._name, [GROUP if self._of_group else _SUBJECTS]), 1
        ):
            theirs = Path(record["Dataset"])
            elsewhere = theirs.is_dir() and not theirs.samefile(self._dataset)
            if elsewhere or (changed(record["Settings"]), record["Analysis"]) != (
                changed(settings_of(self._config)),
                self._name,
            ):
                raise InputError(
                    f"{self.root} already has an analysis named {record['Analysis']!r}, with other settings "
                    f"or data. Choose another `name`, or delete its desc-{record['Analysis']} files."
                )

    def _entities(self, job: Job) -> dict[str, str]:
        subject = {"sub": subject_label(job.subject)} if job.subject else {}
        return subject | {"desc": self._name}

    def _write_files(self, folder: Path, job: Job, findings: Findings) -> None:
        def path(suffix: str, extension: str) -> Path:
            return folder / self.path(job, suffix, extension).name

        if findings.model:
            findings.model.save(path("model", ".h5"))
        if findings.paintings:
            save_paintings(path("maps", ".h5"), job.sites, findings.paintings)
        for suffix, (table, _) in findings.tables.items():
            write_table(path(suffix, ".tsv"), table)
        for suffix, (figure, _) in findings.figures.items():
            save(figure, path(suffix, ".png"))
        shared = {}
        for key in ("task", "space", "res", "den"):
            labels = {run.entities.get(key, "") for run in job.runs}
            if len(labels) == 1 and (value := labels.pop()).isalnum():
                shared[key] = value
        features = [each["source"] for each in self._config.features]
        about = {
            "Features": list(findings.model.bands) if findings.model else features,
            "Method": findings.summary["method"],
        }
        for (name, maps), label in zip(
            findings.maps.items(), bids_labels(list(findings.maps)), strict=True
        ):
            entities = self._entities(job) | shared | ({"contrast": label} if name else {})
            write_maps(
                folder, entities, job.sites, maps, STATS, about | ({"Name": name} if name else {})
            )

    def _record(
        self, job: Job, findings: Findings, inputs: Mapping[str, str], outputs: list[str]
    ) -> dict[str, Any]:
        scores = {"subject": job.label, "analysis": self._name, **findings.scores}
        return {
            "FormatVersion": RECORD_VERSION,
            "Complete": True,
            "Analysis": self._name,
            "Dataset": str(self._dataset),
            "Settings": settings_of(self._config),
            "Versions": {"neurosem": __version__, "python": platform.python_version()}
            | {name: version(name) for name in _LIBRARIES},
            "Inputs": inputs,
            "Outputs": outputs,
            "Summary": findings.summary,
            "Scores": scores,
        }

    def _describe(self) -> None:
        """Write the files that belong to the whole folder or the whole analysis."""
        description = self.root / "dataset_description.json"
        if not description.exists():
            generated_by = [{"Name": "neurosem", "Version": __version__}]
            _write_json(
                description,
                {
                    "Name": "neurosem encoding models",
                    "BIDSVersion": "1.10.0",
                    "DatasetType": "derivative",
                    "GeneratedBy": generated_by,
                },
            )
        ignore = self.root / ".bidsignore"
        lines = read_text(ignore).splitlines() if ignore.is_file() and ignore.stat().st_size else []
        write_text(ignore, "\n".join(dict.fromkeys([*lines, *_IGNORED])) + "\n")
        folder = self.root / GROUP if self._of_group else self.root
        write_text(folder / f"desc-{self._name}_config.toml", self._config.to_toml())


def write_maps(
    folder: Path,
    entities: Mapping[str, str],
    sites: Sites,
    maps: Mapping[str, Any],
    descriptions: Mapping[str, str],
    about: Mapping[str, Any],
) -> None:
    """Write a ``statmap`` for each statistic, with its sidecar."""
    for stat, values in maps.items():
        sidecar = {"Description": descriptions[stat], **about}
        if getattr(geometry := sites.geometry, "subject", ""):
            sidecar["Pycortex"] = {
                k: getattr(geometry, k) for k in ("subject", "transform", "mask")
            }
        for path in write_map(folder, {**entities, "stat": stat}, sites, values):
            _write_json(path.with_name(path.name.partition(".")[0] + ".json"), sidecar)


def find_files(root: Path, *suffixes: str) -> list[Path]:
    """The HDF5 files with these suffixes under a folder, the group's first; or that one file."""
    if not root.is_dir():
        return [require(root)]
    found = [path for suffix in suffixes for path in root.rglob(f"*_{suffix}.h5")]
    shown = [path for path in found if "/." not in f"/{path.relative_to(root).as_posix()}"]
    return sorted(shown, key=lambda path: natural(path.name))


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
