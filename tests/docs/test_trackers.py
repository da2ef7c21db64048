"""The manual's recipes for experiment trackers run as written, against the real clients on local files."""

import json
import os
import re
import struct

import pytest

import bench
from tests import support

pytestmark = pytest.mark.slow

# MLflow refuses this name in a key.
IDEA = bench.Idea(support.LINEAR.build, name="β=0.5 (../mine) & more")
OPTIONS = {"protocol": {"name": "fast", "trials": 1}, "seeds": 2}


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs the recipe under a heading, with a brief experiment in place of its own."""
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_"))]:
        monkeypatch.delenv(name)
    local = {
        "DO_NOT_TRACK": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_TRACKING_URI": (tmp_path / "mlruns").as_uri(),
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_CONSOLE": "off",
        "WANDB_X_DISABLE_STATS": "true",
        **{f"WANDB_{kind}DIR": str(tmp_path) for kind in ("", "CACHE_", "CONFIG_", "DATA_")},
    }
    for name, value in local.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    run, reports = bench.run, []

    def brief(idea, track, callback):
        options = {"baseline": support.CURVED, "sweep": support.RATES, "progress": False, **OPTIONS}
        reports.append(run(IDEA, support.TOY, callback=callback, **options))

    def follow(heading):
        manual = (support.ROOT / "docs/index.md").read_text(encoding="utf-8")
        monkeypatch.setattr(bench, "run", brief)
        exec(re.search(f"### {heading}\n\n```python\n(.*?)```", manual, re.DOTALL)[1], {})
        return reports[0]

    return follow


def curves_of(report):
    """With one trial, all seeds have the same setting."""
    return {
        f"validation/{arm}/trial0/seed{seed}": list(zip(curves["validation_steps"], row, strict=True))
        for arm, curves in ((arm, report.curves(arm)) for arm in ("baseline", "idea"))
        for seed, row in enumerate(curves["validation"])
    }


def test_mlflow_gets_the_curves_the_verdict_and_the_report(follow):
    report = follow("MLflow")
    import mlflow  # only now that its telemetry is off

    client, run = mlflow.MlflowClient(), mlflow.last_active_run()
    histories = {key: client.get_metric_history(run.info.run_id, key) for key in run.data.metrics}
    assert {key: [(m.step, m.value) for m in each] for key, each in histories.items()} == curves_of(report)
    assert run.data.tags["verdict"] == report.practical_verdict
    assert mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/bench_report.json") == report.to_dict()


def records_in(path):
    """A LevelDB log after 7 bytes of its own: blocks of 32 kB, in which a record may come in pieces."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = path.read_bytes(), 7, b""
    while at < len(data):
        if (room := -at % 2**15) < 7:
            at += room
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pieces, at = pieces + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # whole, or the last piece
            yield Record.FromString(pieces)
            pieces = b""


def values_of(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_weights_and_biases_gets_the_curves_and_the_verdict(follow, tmp_path):
    try:
        report = follow("Weights & Biases")
    finally:
        import wandb

        wandb.teardown()  # ends its helper process, which then has written everything
    (path,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    records, curves = list(records_in(path)), {}
    for row in (values_of(record.history.item) for record in records):
        for key in (key for key in row if key.startswith("validation/")):
            curves.setdefault(key, []).append((row["step"], row[key]))
    assert curves == curves_of(report)
    assert ("validation/*", "step") in [(each.metric.glob_name, each.metric.step_metric) for each in records]
    summary = values_of(item for record in records for item in record.summary.update)
    assert summary["verdict"] == report.practical_verdict
    assert summary["comparison"]["p_value"] == report.to_dict()["comparison"]["p_value"]
