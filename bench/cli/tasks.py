"""Spreads a command line over its experiments: the values of a sweep, a folder's ideas, a suite's tracks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.cli.arguments import BATCH_SETTINGS, Arguments
from bench.cli.config import composed
from bench.core import catalog
from bench.core.errors import InputError, require_number, require_switch
from bench.core.files import user_path
from bench.core.record import Json
from bench.experiment.command import command_of, spelled
from bench.report.files import folder_name
from bench.workflows.suite.members import members, name_of


@dataclass(frozen=True)
class SuiteTask:
    name: str
    place: Path  # within the output folder; each of its tracks has a folder below
    tracks: tuple[str, ...]  # the names of those folders
    command: str


@dataclass(frozen=True)
class Task:
    config: Json  # of one experiment
    place: Path  # within the output folder; "." for a single run
    suite: SuiteTask | None = None


@dataclass(frozen=True)
class Request:
    tasks: tuple[Task, ...]
    is_sweep: bool  # with -m, or of a folder
    out: Path | None
    timeout: float | None
    drop: bool
    distributed: bool


def request_of(given: Arguments) -> Request:
    if swept := [key for key in given.swept if key in BATCH_SETTINGS]:
        raise InputError(f"{swept[0]} holds for the whole command, so it takes one value.")
    configs = [(overrides, composed(overrides, given.config_dir)) for overrides in given.combinations()]
    out, timeout, drop, distributed = map(configs[0][1].get, BATCH_SETTINGS)
    if timeout is not None:
        require_number("timeout, in seconds,", timeout)
    require_switch("drop", drop or False)
    require_switch("distributed", distributed or False)
    is_sweep = given.multirun or any(catalog.is_folder(config["idea"]["name"]) for _, config in configs)
    tasks = [task for overrides, config in configs for task in _tasks(given, overrides, config, is_sweep)]
    # Some file systems do not tell capitals from small letters.
    places = Counter(task.place.as_posix().casefold() for task in tasks)
    if clashes := [place for place, count in places.items() if count > 1]:
        raise InputError(
            f"Two runs of this sweep would both be saved as {clashes[0]}. Rename one of the files."
        )
    if drop and tasks[0].suite:
        raise InputError(
            "A suite's verdict needs every track, so it takes no drop=true. Screen on one track."
        )
    if distributed and (is_sweep or tasks[0].suite or timeout or drop or given.launcher):
        raise InputError(
            "distributed=true spreads one experiment over several hosts, so it takes no sweep, suite, "
            "timeout, drop or launcher. To spread many experiments, use hydra/launcher=slurm alone."
        )
    root = user_path(str(out)) if out else None
    return Request(tuple(tasks), is_sweep, root, timeout, bool(drop), bool(distributed))


def config_of_one(given: Arguments, command: str) -> Json:
    """The config for a command that runs one experiment, and would otherwise ignore a batch's keys."""
    config = composed(given.combinations()[0], given.config_dir)
    unusable = {
        "suite": "suite" in config,
        "timeout": config.get("timeout"),
        "drop": config.get("drop"),
        "distributed": config.get("distributed"),
        "launcher": given.launcher,
        "folder of ideas": catalog.is_folder(config["idea"]["name"]),
    }
    if found := [name for name, is_given in unusable.items() if is_given]:
        raise InputError(f"{command} takes one idea on one track, in this process, and no {found[0]}.")
    return config


def _tasks(given: Arguments, overrides: dict[str, Any], config: Json, is_sweep: bool) -> Iterator[Task]:
    experiment = {key: value for key, value in config.items() if key not in (*BATCH_SETTINGS, "suite")}
    apart = ("idea",) if "suite" in config else ("idea", "track")
    others = ",".join(f"{key}={overrides[key]}" for key in given.swept if key not in apart)
    named = config["idea"]["name"]
    tracks = _tracks_of(config["suite"], overrides, given.config_dir) if "suite" in config else {}
    for file in catalog.ideas_in(named) if catalog.is_folder(named) else [None]:
        own = {**experiment, "idea": {**config["idea"], "name": file or named}}
        chosen = {**overrides, "idea": file} if file else overrides
        names = [Path(chosen.get(group, own[group]["name"])).stem for group in apart]
        place = Path(*map(folder_name, filter(None, [*names, others]))) if is_sweep else Path()
        if "suite" not in config:
            yield Task(own, place)
            continue
        suite = SuiteTask(name_of(config["suite"]), place, tuple(tracks), _command(chosen, given.config_dir))
        for folder, track in tracks.items():
            yield Task({**own, "track": track}, place / folder, suite)


def _tracks_of(suite: Json, overrides: dict[str, Any], config_dir: Path | None) -> dict[str, Json]:
    """A suite's tracks, each as in `track=NAME`, with the suite's options and then the command line's."""
    if "track" in overrides or "track.name" in overrides:
        raise InputError("A suite has its own tracks. Leave out track=, or give suite.tracks=[a,b].")

    def resolved(entry: Json) -> Json:
        options = {f"track.{key}": value for key, value in entry.items() if key != "name"}
        return composed({**options, **overrides, "track": entry["name"]}, config_dir)["track"]

    return {folder: resolved(entry) for folder, entry in members(suite).items()}


def _command(overrides: dict[str, Any], config_dir: Path | None) -> str:
    words = [f"{key}={spelled(value)}" for key, value in overrides.items() if key not in BATCH_SETTINGS]
    return command_of([*(["--config-dir", str(config_dir)] if config_dir else []), *words])
