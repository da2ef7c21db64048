"""A sweep, a screen or a suite: checks what its experiments share, and runs each in a process of its own."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jax

from bench.cli.arguments import Arguments
from bench.cli.batch import launchers, summaries
from bench.cli.batch.summaries import Outcome, SuiteOutcome
from bench.cli.batch.supervisor import Supervisor
from bench.cli.batch.worker import BatchJob
from bench.cli.output import DEFAULT_OUT, default_folder, in_some_folder, printing_aside, show_report
from bench.cli.streams import print_error
from bench.cli.tasks import Request, Task
from bench.core import catalog
from bench.core.errors import InputError
from bench.core.record import Json
from bench.core.text import counted, plain
from bench.experiment.backends.jax.request import plan_of
from bench.experiment.fingerprint.identity import provenance_of
from bench.report import files
from bench.report.failure import Failure
from bench.report.reading import read_saved
from bench.report.report import Report, load
from bench.workflows.suite.judging import judge_suite
from bench.workflows.suite.record import SuiteRecord
from bench.workflows.suite.report import SuiteReport, require_room

_STAND_IN = "rnn_small"  # for a user's idea, whose file only a worker may run


def run_batch(given: Arguments, request: Request) -> int:
    with printing_aside(given.as_json):
        _check(given, request)
    root = request.out or default_folder(_name_of(request))
    try:
        outcomes = _run(given, request, root)
    except launchers.LaunchFailed as error:
        print_error(
            f"The launcher failed. {error}\nJobs that it started may still be running. Their results go to "
            f"{root}, and their logs to {launchers.LOGS} there. The same command does what is left."
        )
        return 1
    finally:
        if request.out is None:
            with contextlib.suppress(OSError):
                root.rmdir()  # only if nothing came of it
    suites = list(_suites(outcomes, root))
    if request.is_sweep:
        summaries.show_sweep(outcomes, suites, root, given.as_json)
    elif suites:
        summaries.show_suite(suites[0], given.as_json)
    elif isinstance(result := outcomes[0].result, Failure):
        summaries.show_failure(result, given.as_json)
    else:
        show_report(result, root, given.as_json)
    displaced = any(suite.is_displaced for suite in suites)
    return int(displaced or any(outcome.has_failed for outcome in outcomes))


def _check(given: Arguments, request: Request) -> None:
    """Checks what all experiments share, so that a mistake is one error and not a failure for each."""
    jax.config.update("jax_platforms", "cpu")  # the accelerators are the workers'
    if given.launcher:
        launchers.require_launcher(given.launcher, given.config_dir, request.out or DEFAULT_OUT)
    files.require_writable(request.out or DEFAULT_OUT)
    checked: list[Json] = []
    for task in request.tasks:
        if not catalog.is_file_name(task.config["idea"]["name"]):
            plan = plan_of(task.config)
            if request.out and _can_be_checked_here(request.out / task.place):
                files.require_room(request.out / task.place, provenance_of(plan))
        elif (shared := _without_idea(task.config)) not in checked:
            checked.append(shared)
            plan_of(shared)
        if task.suite and request.out:
            require_room(request.out / task.suite.place, task.suite.name, task.suite.tracks)


def _can_be_checked_here(folder: Path) -> bool:
    """Whether the folder exists, and holds no report from an accelerator.

    A model may trace differently there than on this process's CPU, so only a worker can recognise it.
    """
    with contextlib.suppress(InputError):
        return files.read_report(folder / files.REPORT).provenance.device.platform in ("", "cpu")
    return os.path.lexists(folder)


def _without_idea(config: Json) -> Json:
    sweep = {key: value for key, value in config["sweep"].items() if key != "idea"}
    ablate = None if config["ablate"] is True else config["ablate"]
    return {**config, "idea": {"name": _STAND_IN}, "sweep": sweep, "ablate": ablate}


def _name_of(request: Request) -> str:
    first = request.tasks[0]
    idea, track = (Path(first.config[group]["name"]).stem for group in ("idea", "track"))
    return "sweep" if request.is_sweep else f"{idea}-{first.suite.name if first.suite else track}"


def _run(given: Arguments, request: Request, root: Path) -> list[Outcome]:
    jobs = [
        BatchJob(config=task.config, folder=root / task.place, timeout=request.timeout, drop=request.drop)
        for task in request.tasks
    ]
    if given.launcher:
        _say(f"Launching {counted(len(jobs), 'job')}. The results go to {root}.")
        failures = launchers.launch(jobs, given.launcher, given.config_dir, root)
        return list(map(_outcome, request.tasks, jobs, failures))
    outcomes = []
    with Supervisor() as supervisor:
        for number, (task, job) in enumerate(zip(request.tasks, jobs, strict=True), 1):
            heading = f"[{number}/{len(jobs)}] {task.place.as_posix()}"
            if task.place.parts:
                _say(heading)
            outcomes.append(_outcome(task, job, supervisor.run(job)))
            if task.place.parts:
                _say(f"{heading}: {outcomes[-1].in_brief()}")
    return outcomes


def _outcome(task: Task, job: BatchJob, failure: Failure | None) -> Outcome:
    try:
        return Outcome(task, job.folder, failure or Report(read_saved(job.folder).content))
    except InputError as error:  # a launcher's nodes may not share this folder
        return Outcome(task, job.folder, Failure.of(job.config, "error", str(error)))


def _suites(outcomes: Sequence[Outcome], root: Path) -> Iterator[SuiteOutcome]:
    for suite, group in itertools.groupby(outcomes, key=lambda outcome: outcome.task.suite):
        if suite:
            tracks = {each.task.place.name: each for each in group}
            record = judge_suite(
                suite.name, {name: each.record for name, each in tracks.items()}, suite.command
            )
            yield _saved(record, tracks, root / suite.place)


def _saved(record: SuiteRecord, tracks: Mapping[str, Outcome], wanted: Path) -> SuiteOutcome:
    def save(folder: Path) -> Path:
        if folder == wanted:  # the workers have saved the tracks there
            return SuiteReport(record.to_dict()).save(folder)
        copies = {
            name: each.result if isinstance(each.result, Failure) else load(each.folder)
            for name, each in tracks.items()
        }
        return SuiteReport(record.to_dict(), copies).save(folder)

    try:
        if all(isinstance(each.result, Failure) for each in tracks.values()):  # nothing to keep elsewhere
            return SuiteOutcome(record, save(wanted))
        folder, obstacle = in_some_folder(save, wanted, record.suite)
    except InputError as error:
        print_error(error)
        return SuiteOutcome(record, None, is_displaced=True)
    if obstacle:
        print_error(f"{obstacle} This suite's report is in {folder}.")
    return SuiteOutcome(record, folder, is_displaced=obstacle is not None)


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # a full disk or a closed pipe must not end the batch
        print(plain(message), file=sys.stderr, flush=True)
