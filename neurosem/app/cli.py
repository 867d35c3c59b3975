"""The command line. Each command is one public Python call, imported only when it is run."""

import argparse
import logging
import sys
from collections.abc import Sequence
from typing import Any

import neurosem
from neurosem.data.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = _parser().parse_args(argv)
    from neurosem.app.console import Console

    try:
        with Console() as console:
            output = arguments.command(arguments, console.progress)
    except InputError as error:
        return _fail(str(error))
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        return _fail(
            f"{error.strerror or error}{place}. Earlier results are intact: run it again once "
            "this is mended."
        )
    except MemoryError:
        return _fail(
            "Out of memory. Lower `memory` under [resources], or use a mask or fewer features."
        )
    except KeyboardInterrupt:
        return 130
    print(output)
    return 0


def _fail(message: str) -> int:
    logging.getLogger(__name__).debug("The error arose here:", exc_info=True)
    print(f"neurosem: error: {message}", file=sys.stderr)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="neurosem", description=neurosem.__doc__)
    parser.add_argument("--version", action="version", version=f"neurosem {neurosem.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_demo(commands)
    _add_run(commands)
    _add_features(commands)
    _add_maps(commands)
    _add_view(commands)
    _add_train(commands)
    _add_semantics(commands)
    return parser


def _add_demo(commands: Any) -> None:
    demo = commands.add_parser(
        "demo", help="simulate a story study, fit it and compare with the truth"
    )
    demo.add_argument(
        "out_dir", nargs="?", default="derivatives/demo", metavar="OUT", help="default: %(default)s"
    )
    demo.set_defaults(
        command=lambda arguments, progress: neurosem.demo(arguments.out_dir, progress=progress)
    )


def _add_run(commands: Any) -> None:
    run = commands.add_parser("run", help="fit and test encoding models on a BIDS dataset")
    run.add_argument("bids_dir", metavar="BIDS_DIR")
    run.add_argument("out_dir", metavar="OUT_DIR")
    run.add_argument("level", choices=["participant", "group"])
    _add_selection(run)
    run.add_argument(
        "--delays", nargs="+", type=float, metavar="SECONDS", help="in place of the HRF"
    )
    run.add_argument(
        "--analysis",
        choices=["encoding", "latency", "word-locked", "repeats", "trials"],
        help="by default what suits the data",
    )
    run.add_argument("--mask", metavar="FILE")
    run.add_argument("--name", help="the analysis's label; by default made from its settings")
    run.add_argument(
        "--cluster", metavar="ADDRESS|FILE", help="a Dask scheduler, or its scheduler file"
    )
    run.add_argument("--dry-run", action="store_true", help="describe the fit, and write nothing")
    run.set_defaults(command=_run)


def _add_features(commands: Any) -> None:
    features = commands.add_parser(
        "features", help="extract features and save them for a later run"
    )
    features.add_argument("source", metavar="BIDS_DIR|EVENTS_FILE")
    features.add_argument("out_dir", metavar="OUT_DIR")
    _add_selection(features)
    features.set_defaults(command=_features)


def _add_maps(commands: Any) -> None:
    maps = commands.add_parser(
        "maps",
        help="map categories, relations, words and axes from saved models",
        description="By default: --categories wordnet --relations semeval --axes 3.",
    )
    maps.add_argument("out_dir", metavar="OUT_DIR|MODEL.h5")
    maps.add_argument("--categories", metavar="wordnet|semcat|PATH")
    maps.add_argument("--relations", metavar="semeval|PATH")
    maps.add_argument("--words", nargs="+", metavar="WORD")
    maps.add_argument("--axes", type=int, metavar="COUNT")
    maps.add_argument("--lexical", metavar="DIR", help="a local copy of the published lists")
    maps.add_argument("--test", choices=["weights", "thesis"])
    maps.add_argument("--threshold", type=float, metavar="Q", help="map sites predicted at this q")
    maps.add_argument("--band", help="the embedding's name, if a model has several")
    maps.add_argument("--source", metavar="FILE", help="the new place of the vectors file")
    maps.add_argument("--formats", nargs="*", choices=["png", "svg", "pdf"], help="default: png")
    maps.add_argument(
        "--view", choices=["flat", "inflated", "pial", "slices", "positions", "bars", "grid"]
    )
    maps.set_defaults(command=_maps)


def _add_view(commands: Any) -> None:
    view = commands.add_parser("view", help="open a folder's maps in pycortex's viewer")
    view.add_argument("out_dir", metavar="OUT_DIR")
    view.add_argument("--port", type=int, default=0, help="default: any free one")
    view.add_argument("--no-browser", action="store_true")
    view.add_argument("--export", metavar="DIR", help="write a static copy, and serve nothing")
    view.set_defaults(command=_view)


def _add_train(commands: Any) -> None:
    train = commands.add_parser("train", help="train or resume a visually grounded language model")
    train.add_argument(
        "recipe",
        metavar="FILE.toml|PRESET",
        help="presets: small, small-search, imagenet, grounded-4, grounded-8, grounded-12, relations, search",
    )
    train.add_argument("--data", required=True, metavar="DIR")
    train.add_argument("--out", required=True, metavar="DIR")
    train.add_argument("--start", metavar="DIR", help="the output of the stage before")
    train.add_argument("--epochs", type=int)
    train.add_argument("--device")
    train.set_defaults(command=_train)


def _add_semantics(commands: Any) -> None:
    judge = commands.add_parser("semantics", help="judge a word space, or compare several")
    judge.add_argument("sources", nargs="+", metavar="SOURCE", help="a vectors file or hf:NAME")
    judge.add_argument("--out", required=True, metavar="DIR")
    judge.add_argument("--lexical", metavar="DIR", help="a local copy of the published lists")
    judge.add_argument("--categories", metavar="semcat|wordnet|PATH")
    judge.add_argument("--norms", choices=["cslb", "mcrae"])
    judge.add_argument("--protocol", choices=["held-out", "thesis"])
    judge.add_argument("--captions", metavar="DIR", help="COCO, for the control of frequency")
    judge.add_argument("--glue", metavar="DIR")
    judge.add_argument("--only", nargs="+", metavar="PART")
    judge.set_defaults(command=_semantics)


def _add_selection(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--config", metavar="FILE.toml", help="a file, or a ready configuration's name"
    )
    command.add_argument(
        "--participant-label",
        "--participant_label",
        dest="participants",
        nargs="+",
        action="extend",
        metavar="LABEL",
    )
    command.add_argument(
        "--features",
        action="append",
        metavar="SOURCE",
        help="one band: word-rate (the default), column:NAME, a vectors file, hf:NAME, image:NAME, "
        "sound:flux and others, with any options as in hf:gpt2,context=64,layer=8",
    )


def _given(arguments: argparse.Namespace, *more: str) -> dict[str, Any]:
    keys = ("config", "participants", "features", *more)
    return {key: value for key in keys if (value := getattr(arguments, key))}


def _run(arguments: argparse.Namespace, progress: Any) -> str:
    options = _given(arguments, "delays", "name", "analysis") | {"progress": progress}
    if arguments.mask:
        options["recordings"] = {"mask": arguments.mask}
    if arguments.dry_run:
        return neurosem.dry_run(arguments.bids_dir, arguments.level, **options)
    done = neurosem.run(
        arguments.bids_dir, arguments.out_dir, arguments.level, cluster=arguments.cluster, **options
    )
    scores, report = done.scores, f" Its report is {done.report}." * bool(done.report)
    table = scores.drop(columns="analysis").to_string(index=False, float_format="{:.3f}".format)
    return f"{table}\n\nThe analysis {scores['analysis'][0]} is in {arguments.out_dir}.{report}"


def _features(arguments: argparse.Namespace, progress: Any) -> str:
    files = neurosem.extract_features(
        arguments.source, arguments.out_dir, progress=progress, **_given(arguments)
    )
    return "\n".join(map(str, files))


def _options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments that were given, for a call that names them alike."""
    given = vars(arguments).items()
    return {key: value for key, value in given if value is not None and key != "command"}


def _maps(arguments: argparse.Namespace, progress: Any) -> str:
    table = neurosem.make_maps(progress=progress, **_options(arguments)).dropna(axis=1, how="all")
    text = table.astype(object).fillna("").to_string(index=False)
    return f"{text}\n\nEach set's maps, tables and figures lie beside its model."


def _train(arguments: argparse.Namespace, progress: Any) -> str:
    metrics = neurosem.train(progress=progress, **_options(arguments))
    lines = [f"{name}: {round(v, 4) if isinstance(v, float) else v}" for name, v in metrics.items()]
    return "\n".join([*lines, f"\nThe model is in {arguments.out}."]) if metrics else ""


def _semantics(arguments: argparse.Namespace, progress: Any) -> str:
    tables = neurosem.evaluate_semantics(progress=progress, **_options(arguments))
    shown = [name for name in tables if "_" not in name and name not in ("baseline", "prototypes")]
    texts = [f"{name}\n{tables[name].round(4).to_string(index=False)}" for name in shown]
    return "\n\n".join([*texts, f"The tables, the figures and report.html are in {arguments.out}."])


def _view(arguments: argparse.Namespace, progress: Any) -> str:
    if arguments.export:
        target = neurosem.export_viewer(arguments.out_dir, arguments.export)
        return f"The viewer is in {target}. Show it with `neurosem view` or any web server."
    neurosem.view(arguments.out_dir, arguments.port, not arguments.no_browser)
    return ""
