"""`python -m bench key=value ...`: runs one experiment in this process, or hands a batch on."""

import yaml

from bench.cli import arguments
from bench.cli.output import DEFAULT_OUT, printing_aside, save_report, show_report
from bench.cli.tasks import Request, request_of
from bench.core.record import dumps


def main(argv: list[str]) -> int:
    """JAX is imported only once the names are known good."""
    given = arguments.parse(argv)
    request = request_of(given)
    if given.show_config:
        _show_configs(request, given.as_json)
        return 0
    if request.is_sweep or request.tasks[0].suite or request.timeout or request.drop or given.launcher:
        from bench.cli.batch.running import run_batch

        return run_batch(given, request)
    return _run_one(request, given.as_json)


def _show_configs(request: Request, as_json: bool) -> None:
    from bench.experiment.backends.jax.request import plan_of
    from bench.experiment.fingerprint.identity import config_of

    with printing_aside(as_json):
        resolved = [config_of(plan_of(task.config)) for task in request.tasks]
    content = {"runs": resolved} if request.is_sweep or request.tasks[0].suite else resolved[0]
    print(dumps(content) if as_json else yaml.safe_dump_all(resolved, sort_keys=False), end="")


def _run_one(request: Request, as_json: bool) -> int:
    from bench.experiment.backends.jax.request import plan_of
    from bench.experiment.fingerprint.identity import provenance_of
    from bench.experiment.steps import execute
    from bench.report import files
    from bench.training.devices import hosts
    from bench.training.devices.placement import ask_for_one_device_per_core

    ask_for_one_device_per_core()
    with printing_aside(as_json or request.distributed):
        if request.distributed:
            hosts.join()
        plan = plan_of(request.tasks[0].config)
        with hosts.refusing_together():
            if hosts.is_leader() and request.out:
                files.require_room(request.out, provenance_of(plan))
            elif hosts.is_leader():
                files.require_writable(DEFAULT_OUT)
        report = execute(plan, progress=hosts.is_leader())
    if not hosts.is_leader():
        return 0
    folder, is_displaced = save_report(report, request.out)
    show_report(report, folder, as_json)
    return int(is_displaced)
