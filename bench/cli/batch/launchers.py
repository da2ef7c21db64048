"""Hands a batch's jobs to one of Hydra's launchers, which decides where and when each runs."""

import contextlib
import functools
import os
import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from hydra import compose
from hydra._internal.callbacks import Callbacks  # a launcher's context needs one, and it has no public name
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from bench.cli.batch.worker import BatchJob
from bench.cli.config import hydra_started
from bench.core.errors import InputError
from bench.experiment.command import spelled
from bench.report.failure import Failure
from bench.training.devices.gpus import GpuPool, usable_gpus, usable_tpus, visible_gpus

Call: TypeAlias = Callable[[Mapping[str, str]], Any]  # from the variables that select its GPU

LOGS = ".launcher"  # within the output folder; hidden, so that the board passes over it
_INSTALL = 'The launchers come, in a clone of pairedbench, with: pip install ".[cluster]"'


class LaunchFailed(Exception):
    """The launcher could not start the jobs, or broke down."""


def require_launcher(overrides: Sequence[str], config_dir: Path | None, root: Path) -> None:
    with _launcher(overrides, config_dir, root.absolute() / LOGS, lambda shares_terminal: ()):
        pass


def launch(
    jobs: Sequence[BatchJob], overrides: Sequence[str], config_dir: Path | None, root: Path
) -> list[Failure | None]:
    def calls(shares_terminal: bool) -> list[Call]:
        own = [replace(job, progress=False) if shares_terminal else job for job in jobs]
        return [functools.partial(_supervised, job) for job in own]

    with _launcher(overrides, config_dir, root.absolute() / LOGS, calls) as launcher:
        try:
            return _results(launcher, len(jobs))
        except Exception as error:
            if len(submitted := _submitted_before(error)) != len(jobs):
                raise LaunchFailed(f"{type(error).__name__}: {str(error).strip()[:2000]}") from error
    return list(map(_awaited, jobs, submitted))


def launch_calls(calls: Sequence[Call], overrides: Sequence[str], root: Path) -> list[Any]:
    """Launches runs of the user's program. A lost job says nothing about it, so it ends the command."""
    logs = root.absolute() / LOGS
    with _launcher(overrides, None, logs, lambda shares_terminal: calls, visible_gpus) as launcher:
        try:
            return _results(launcher, len(calls))
        except Exception as error:
            raise InputError(
                f"The launcher failed. {type(error).__name__}: {str(error).strip()[:2000]}\nJobs that it "
                f"started may still run, with their logs in {logs}. The same command does what is left."
            ) from error


def _results(launcher: Any, count: int) -> list[Any]:
    returned = launcher.launch([[f"job={number}"] for number in range(count)], initial_job_idx=0)
    return [each.return_value for each in returned]


def _submitted_before(error: Exception) -> list[Any]:
    """Hydra raises at the first job that submitit loses. The others run on, known only to its frame."""
    lists = (frame.f_locals.get("jobs") for frame, _ in traceback.walk_tb(error.__traceback__))
    return next((jobs for jobs in lists if isinstance(jobs, list) and hasattr(jobs[0], "results")), [])


def _awaited(job: BatchJob, submitted: Any) -> Failure | None:
    try:
        return submitted.results()[0].return_value
    except Exception as error:
        message = "The launcher lost its job, as when one is cancelled, passes its limits or loses its node."
        failure = Failure.of(job.config, "crash", message, str(error))
        failure.try_to_save(job.folder)
        return failure


@contextlib.contextmanager
def _launcher(
    overrides: Sequence[str],
    config_dir: Path | None,
    logs: Path,
    calls: Callable[[bool], Sequence[Call]],  # from whether they will share one terminal
    gpus: Callable[[], list[str]] | None = None,  # for programs that choose their own device
) -> Iterator[Any]:
    if sign := re.search(r"\$\{|%", str(logs)):
        raise InputError(
            f"A launcher reads {sign[0]} in the path {logs.parent} as a pattern. Choose another `out`."
        )
    folder = spelled(str(logs))
    with hydra_started(config_dir):
        try:
            config = compose("launch", [*overrides, f"hydra.sweep.dir={folder}"], return_hydra_config=True)
            kind = config.hydra.launcher._target_
            # Left to these two, every job would take most of the first GPU, or see none.
            is_local = "joblib" in kind or kind.endswith("LocalLauncher")
            required = gpus is None and _asks_for_a_gpu(config.hydra.launcher)
            pool = GpuPool((gpus or usable_gpus)() or usable_tpus() if is_local else [], logs, required)
            launcher = Plugins.instance().instantiate_launcher(
                hydra_context=HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config)),
                task_function=functools.partial(_run_numbered, calls("joblib" in kind), Path.cwd(), pool),
                config=config,
            )
        except Exception as error:  # Hydra's and OmegaConf's errors have no common kind
            cause = re.split("Config search path:|To append to your config", str(error))[0].split()
            hint = "" if find_spec("submitit") and find_spec("joblib") else f"\n{_INSTALL}"
            raise InputError(f"The launcher cannot be set up. {' '.join(cause)}{hint}") from None
        yield launcher


def _asks_for_a_gpu(launcher: Mapping[str, Any]) -> bool:
    """Whether the launcher's options ask for a GPU, as gpus_per_node=1 and gres=gpu:1 do."""
    options = {**launcher, **(launcher.get("additional_parameters") or {})}
    return any(value and "gpu" in (str(value) if key == "gres" else key) for key, value in options.items())


def _run_numbered(calls: Sequence[Call], working_folder: Path, pool: GpuPool, config: DictConfig) -> Any:
    os.chdir(working_folder)  # the jobs' paths count from there
    with pool.claim() as environment:
        return calls[config.job](environment)


def _supervised(job: BatchJob, environment: Mapping[str, str]) -> Failure | None:
    from bench.cli.batch.supervisor import Supervisor  # with it comes JAX

    with Supervisor(environment) as supervisor:
        return supervisor.run(job)
