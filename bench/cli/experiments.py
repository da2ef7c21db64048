"""`python -m bench key=value ...`: runs one experiment, or a sweep of them, and saves the reports."""

import contextlib
import re
import sys
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from bench.cli import arguments
from bench.cli.arguments import Arguments
from bench.cli.config import composed
from bench.cli.main import print_error
from bench.errors import InputError
from bench.render import terminal
from bench.render.text import number, plain
from bench.report import files
from bench.report.strict import Json, dumps
from bench.report.view import View
from bench.stats import holm
from bench.storage import user_path

if TYPE_CHECKING:
    from bench.planning.plan import Plan

DEFAULT_OUT = Path("runs")


@dataclass(frozen=True)
class Task:
    plan: "Plan"
    place: Path  # within the output folder; "." for a single run


@dataclass(frozen=True)
class Outcome:
    place: Path
    content: Json | None
    folder: Path | None = None
    error: str | None = None


def main(argv: list[str]) -> int:
    given = arguments.parse(argv)
    configs = [composed(overrides, given.config_dir) for overrides in given.combinations()]
    # An idea's own prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr) if given.as_json else contextlib.nullcontext():
        tasks = _tasks(given, configs)
        outcomes = [] if given.show_config else _run_all(given, tasks, configs[0]["out"])
    if given.show_config:
        from bench.planning.provenance import config_of

        resolved = [config_of(task.plan) for task in tasks]
        as_json = dumps({"runs": resolved} if given.multirun else resolved[0])
        print(as_json if given.as_json else yaml.safe_dump_all(resolved, sort_keys=False), end="")
    elif given.multirun:
        _show_sweep(outcomes, given.as_json)
    elif given.as_json:
        print(dumps(outcomes[0].content or {}), end="")
    return int(any(outcome.error for outcome in outcomes))


def _tasks(given: Arguments, configs: list[dict[str, Any]]) -> list[Task]:
    """Plans every experiment before any runs. JAX is imported only now that the names are known good."""
    from bench.planning.plan import make_plan
    from bench.training.placement import ask_for_one_device_per_core

    ask_for_one_device_per_core()
    tasks = []
    for overrides, config in zip(given.combinations(), configs, strict=True):
        options = {key: value for key, value in config.items() if key not in ("model", "out")}
        plan = make_plan(**options, baseline=config.get("model"))
        tasks.append(Task(plan, _place(given, overrides, config) if given.multirun else Path()))
    places = [task.place for task in tasks]
    if clashes := [place for place in places if places.count(place) > 1]:
        raise InputError(
            f"Two runs of this sweep would both be saved as {clashes[0]}. Rename one of the files."
        )
    return tasks


def _place(given: Arguments, overrides: dict[str, Any], config: dict[str, Any]) -> Path:
    names = [Path(overrides.get(group, config[group]["name"])).stem for group in ("idea", "track")]
    others = ",".join(f"{key}={overrides[key]}" for key in given.swept if key not in ("idea", "track"))
    return Path(*map(_folder_name, filter(None, [*names, others])))


def _folder_name(text: str) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", text).strip(".")[:100] or "_"


def _run_all(given: Arguments, tasks: list[Task], out: object) -> list[Outcome]:
    from bench.experiment.entry import execute
    from bench.planning.provenance import experiment_id

    plan, stamp = tasks[0].plan, time.strftime("%Y%m%d-%H%M%S")
    name = "sweep" if given.multirun else _folder_name(f"{plan.idea.name}-{plan.track.name}")
    root = user_path(str(out)) if out else None
    if root is None:
        files.require_writable(DEFAULT_OUT)
    else:
        for task in tasks:
            files.require_room(root / task.place, experiment_id(task.plan))

    outcomes = []
    for task in tasks:
        try:
            report = execute(task.plan, progress=True)
        except Exception as error:
            if not given.multirun:
                raise
            print_error(error) if isinstance(error, InputError) else traceback.print_exc()
            outcomes.append(Outcome(task.place, None, error=str(error) or type(error).__name__))
            continue
        root = root or files.new_folder(DEFAULT_OUT / f"{name}-{stamp}")
        try:
            folder = report.save(root / task.place)
        except InputError as error:
            # The folder was free when the run began. Whatever happened to it since, the result is kept.
            print_error(error)
            folder = report.save(files.new_folder(DEFAULT_OUT / f"{name}-{stamp}"))
        content = report.to_dict()
        outcomes.append(Outcome(task.place, content, folder))
        # Only after saving, and a reader that has gone must not end the sweep.
        with contextlib.suppress(BrokenPipeError):
            if not given.as_json:
                terminal.show(View(content))
            print(f"\nSaved in {plain(folder)}, after {content['timing']['total_s']:.0f} s.\n")
    return outcomes


def _show_sweep(outcomes: list[Outcome], as_json: bool) -> None:
    compared = {
        o.place: o.content["comparison"] for o in outcomes if o.content and o.content["comparison"]["n_pairs"]
    }
    levelled = [holm.levelled(each["p_value"], each["alpha"]) for each in compared.values()]
    adjusted = dict(zip(compared, holm.holm(levelled), strict=True))
    notices = holm.notices(len(compared), max((each["n_pairs"] for each in compared.values()), default=0))
    if as_json:
        runs = [
            {
                "out": o.folder and str(o.folder),
                "report": o.content,
                "p_holm": adjusted.get(o.place),
                "error": o.error,
            }
            for o in outcomes
        ]
        print(dumps({"runs": runs, "warnings": [notice.to_dict() for notice in notices]}), end="")
        return
    rows = [["run", "verdict", "system", "p", "p after Holm"]]
    for outcome in outcomes:
        if outcome.content is None:
            rows.append([outcome.place.as_posix(), "error", "", "", ""])
            continue
        view = View(outcome.content)
        p_values = view.comparison["p_value"], adjusted.get(outcome.place)
        rows.append(
            [outcome.place.as_posix(), view.practical_verdict, view.system_verdict, *map(number, p_values)]
        )
    terminal.console_for_stdout().print(terminal.table(rows))
    for notice in notices:
        print(notice.message)
