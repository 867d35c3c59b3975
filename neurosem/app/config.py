"""The settings of an analysis, and their TOML file."""

import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from neurosem.data.errors import InputError
from neurosem.features.spelling import parse_source
from neurosem.features.timing import Timing
from neurosem.io.files import read_text, reading

_LAGS = {"latency": (0.0, 1.5), "word-locked": (-2.0, 2.0)}
_FOLDER_KINDS = ("hf", "surprisal", "speech")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _labels(value: Any) -> Any:
    return [str(each) if isinstance(each, int) else each for each in _listed(value)]


def _absolute(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return Path(os.path.abspath(folder / path.expanduser()))


def _feature(value: Any, info: ValidationInfo) -> Any:
    """A source's table, in which the paths of files and folders are absolute."""
    given = dict(value) if isinstance(value, Mapping) else {"source": value}
    if not isinstance(given.get("source"), str | Path):
        raise ValueError("each needs a source, such as word-rate or the path of a vectors file")
    feature = parse_source(str(given.pop("source"))) | given
    if not (type(pca := feature.get("pca", 1)) is int and pca > 0):
        raise ValueError("pca is a number of components")
    kind, colon, name = feature["source"].partition(":")
    prefix, name = (kind + colon, name) if kind in _FOLDER_KINDS else ("", feature["source"])
    path = _absolute(Path(name), info)
    if path.is_dir() if prefix else path.is_file() or (not colon and path.suffix):
        feature["source"] = prefix + str(path)
    return feature | {
        key: str(_absolute(Path(feature[key]), info))
        for key in ("folder", "weights")
        if key in feature
    }


type Labels = Annotated[list[str], BeforeValidator(_labels)]
type File = Annotated[Path, AfterValidator(_absolute)]
type Positive = Annotated[float, Field(gt=0)]
type Delay = Annotated[float, Field(ge=-60, le=60)]
type Time = Annotated[float, Field(ge=-1e6, le=1e6)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Pycortex(Section):
    subject: str
    transform: str
    mask: str = "thick"


class Recordings(Section):
    folder: str | None = None
    pattern: str | None = None
    select: dict[str, Labels] = {}
    exclude: dict[str, Labels] = {}
    key: str | None = None
    tr: Positive | None = None
    start: Time | None = None
    mask: File | None = None
    atlas: File | None = None
    average_regions: bool = True
    pycortex: Pycortex | None = None


class EventRules(Section):
    dataset: File | None = None
    pattern: str | None = None
    tier: str | None = None
    anchor: str | None = None
    offset: Time | dict[str, Time] | None = None


class Cleaning(Section):
    confounds: (
        Literal["auto", "none", "simple", "scrubbing", "compcor", "ica_aroma"] | list[str]
    ) = "auto"
    max_displacement: Positive | None = None
    detrend: bool = True
    high_pass: Positive | None = None
    trim: tuple[Annotated[int, Field(ge=0)], Annotated[int, Field(ge=0)]] = (0, 0)
    smooth: Annotated[float, Field(gt=0, le=30)] | None = None
    mesh: File | None = None


class Fit(Section):
    test: Labels = []
    alphas: (
        Annotated[
            list[Annotated[float, Field(ge=0)]], BeforeValidator(_listed), Field(min_length=1)
        ]
        | None
    ) = None
    shared_alpha: bool = False
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    protocol: Literal["nested", "thesis"] = "nested"
    baseline: bool = True
    permutations: Annotated[int, Field(ge=0, le=10**7)] = 100_000
    block: Positive = 20.0
    fdr: Literal["bh", "by"] = "bh"
    seed: Annotated[int, Field(ge=0)] = 0


class Ecog(Section):
    rate: Annotated[float, Field(ge=1, le=1000)] = 10.0
    band: tuple[Positive, Positive] = (70.0, 150.0)
    line: Annotated[float, Field(ge=10)] | None = None
    reference: Literal["average", "median", "none"] = "average"
    scale: Literal["power", "amplitude", "log"] = "power"
    is_envelope: bool | None = None
    lags: tuple[Delay, Delay] | None = None
    onset_delay: Delay | None = None
    space: str | None = None
    regions: str | None = None


class Trials(Section):
    method: Literal["glm", "window", "betas"] = "glm"
    window: tuple[Delay, Delay] = (4.0, 8.0)
    masks: File | None = None
    vision: Labels | None = None
    protocol: Literal["words", "mei"] = "words"
    category: str | None = None


class Repeats(Section):
    regions: Labels = []
    sites: list[Annotated[int, Field(ge=0)]] = []


class Resources(Section):
    device: str = "auto"
    memory: Positive | None = None
    scratch: File | None = None


class Config(Section):
    """An analysis. The manual's page on configuration describes each key."""

    name: Annotated[str, Field(pattern="^[A-Za-z0-9]{1,60}$")] | None = None
    analysis: Literal["auto", "encoding", "latency", "word-locked", "repeats", "trials"] = "auto"
    condition: str | None = None
    features: Annotated[
        list[Annotated[dict[str, Any], BeforeValidator(_feature)]],
        BeforeValidator(_listed),
    ] = [{"source": "word-rate"}]
    delays: (
        Annotated[
            list[Delay],
            BeforeValidator(_listed),
            Field(min_length=1, max_length=1000),
        ]
        | None
    ) = None
    resampling: Literal["bins", "lanczos"] = "bins"
    hrf: Literal["spm", "glover", "spm+derivative", "glover+derivative"] = "spm"
    report: bool = True
    recordings: Recordings = Recordings()
    events: EventRules = EventRules()
    cleaning: Cleaning = Cleaning()
    fit: Fit = Fit()
    ecog: Ecog = Ecog()
    trials: Trials = Trials()
    repeats: Repeats = Repeats()
    resources: Resources = Resources()

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: Any) -> Any:
        if given.get("analysis") == "repeats":
            return {"features": []} | given
        return {"analysis": "trials"} | given if given.get("trials") else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.features and self.analysis != "repeats":
            raise ValueError("features needs at least 1 source")
        if self.delays and self.analysis in ("latency", "word-locked"):
            raise ValueError(f"the analysis {self.analysis} takes ecog.lags, not delays")
        if self.resampling != "bins" and self.delays is None:
            raise ValueError("resampling applies to delays, so give delays too")
        if self.hrf != "spm" and self.delays is not None:
            raise ValueError("give hrf or delays, not both")
        if self.recordings.folder and self.recordings.pattern:
            raise ValueError("give recordings.folder or recordings.pattern, not both")
        if self.recordings.pattern and "{sub}" not in self.recordings.pattern:
            raise ValueError("recordings.pattern needs {sub} where the subject's label stands")
        return self

    @property
    def lags(self) -> tuple[float, float]:
        """The first and the last lag of an ECoG analysis."""
        return self.ecog.lags or _LAGS.get(self.analysis, (0.0, 0.8))

    @property
    def timing(self) -> Timing:
        return Timing(tuple(self.delays) if self.delays else None, self.resampling, self.hrf)

    def plain(self) -> dict[str, Any]:
        """Every setting that has a value, as plain data."""
        return self.model_dump(mode="json", exclude_none=True)

    def to_toml(self) -> str:
        return tomli_w.dumps(self.plain())


type ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None

READY = {
    each.name.removesuffix(".toml"): Path(str(each))
    for each in files("neurosem.app").joinpath("ready").iterdir()
}


def load_config(source: ConfigSource = None, **overrides: Any) -> Config:
    """A checked configuration.

    Parameters
    ----------
    source : path, name or dict, optional
        A TOML file, the name of a ready configuration, or the same keys as a dictionary.
    **overrides
        Keys that replace the source's. A section's keys are replaced one by one.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source) if Path(source).is_file() else READY.get(str(source), Path(source))
        if not (path.suffix or path.exists()):
            raise InputError(
                f"{source} is neither a file nor a ready configuration: {', '.join(sorted(READY))}."
            )
        text = read_text(path)
        with reading(path, "TOML"):
            settings = tomllib.loads(text)
        checked = _validated(settings, str(path), path.absolute().parent)
        source = {key: value for key, value in checked.plain().items() if key in settings}
    settings = source.plain() if isinstance(source, Config) else dict(source or {})
    for key, value in overrides.items():
        settings[key] = (
            {**settings.get(key, {}), **value}
            if isinstance(value, Mapping) and key != "features"
            else value
        )
    return _validated(settings, "The settings", Path.cwd())


def _validated(settings: Mapping[str, Any], where: str, folder: Path) -> Config:
    try:
        return Config.model_validate(settings, context={"folder": folder})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(
            part for part in first["loc"] if isinstance(part, str) and part.isidentifier()
        )
        if first["type"] == "extra_forbidden":
            typed = ".".join(map(str, first["loc"]))
            message = f"there is no key {typed!r}. The nearest is {_nearest_key(typed)!r}."
        else:
            cause = first["msg"].removeprefix("Value error, ")
            message = (
                f"{key} is {first['input']!r}: {cause[0].lower()}{cause[1:]}."
                if key
                else f"{cause}."
            )
        raise InputError(f"{where}: {message}") from None


def _keys(section: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        inner = Pycortex if name == "pycortex" else type(field.default)
        if issubclass(inner, Section):
            keys += _keys(inner, f"{prefix}{name}.")
    return keys


def _nearest_key(whole: str) -> str:
    """The same name in another section, or else the most similar key."""
    keys, last = _keys(Config), whole.rpartition(".")[2]
    names = get_close_matches(last.lower(), {key.rpartition(".")[2] for key in keys}, 1, cutoff=0.6)
    alike = [key for key in keys if key.rpartition(".")[2] in names]
    return get_close_matches(whole, alike or keys, 1, cutoff=0)[0]
