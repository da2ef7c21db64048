"""Opens saved reports of versions 1 and 2, and gives them one spelling. Nothing in a file is ever run."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.record import Json
from bench.core.text import plain
from bench.data.embedded_json import json_values
from bench.data.files import decode, read_bytes

SUITE_FILE = "suite_report.json"

_REPORT_FILE, _ENVELOPE_FILE = "bench_report.json", "verdict.json"
_VERSIONS = (1, 2)
_ARMS = ("baseline", "idea")
_SUMMARY = ("mean", "std", "per_seed", "n")


@dataclass(frozen=True)
class SavedReport:
    report: Json
    envelope: Json | None  # the content of verdict.json, as written


def read_report(path: str | os.PathLike[str]) -> Json:
    """The report in a run's folder, or in a file: bare, inside its envelope, or amid other text.

    Version 2 comes back as written. Version 1 takes version 2's spellings, with None for what it lacks.
    NaN and infinity, which strict JSON cannot hold, become None.
    """
    return _read_file(_file_at(Path(path))).report


def read_saved(path: str | os.PathLike[str]) -> SavedReport:
    """As `read_report`, with the envelope that wraps the report or lies beside it in a run's folder."""
    saved = _read_file(_file_at(Path(path)))
    beside = Path(path, _ENVELOPE_FILE)
    if saved.envelope is None and os.path.isfile(beside):  # noqa: PTH113 (Path.is_file can raise)
        return SavedReport(saved.report, _read_file(beside).envelope)
    return saved


def _file_at(path: Path) -> Path:
    if path.name == SUITE_FILE or os.path.isfile(path / SUITE_FILE):  # noqa: PTH113
        raise InputError(
            f"{plain(path)} is a suite, not one run. Give the folder of one of its tracks, "
            "or open the whole with bench.load_suite."
        )
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
        return path
    for name in (_REPORT_FILE, _ENVELOPE_FILE):
        if os.path.isfile(path / name):  # noqa: PTH113
            return path / name
    raise InputError(
        f"{plain(path)} holds no {_REPORT_FILE} or {_ENVELOPE_FILE}. Give the folder of one run."
    )


def _read_file(path: Path) -> SavedReport:
    source = plain(path)
    text = decode(read_bytes(path), source)
    found: list[SavedReport] = []
    for value in json_values(text, source, parse_float=finite, parse_constant=finite):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and "bench_report" in item:
                found.append(SavedReport(item["bench_report"], item))
            elif isinstance(item, dict) and "bench_version" in item:
                found.append(SavedReport(item, None))
    if not found:
        raise InputError(
            f"{source} holds no report: expected a JSON object with `bench_version` or `bench_report`, "
            f"as in a run's {_REPORT_FILE}."
        )
    if any(other.report != found[0].report for other in found):
        raise InputError(f"{source} holds {len(found)} reports that differ. Save each in a file of its own.")
    saved = next((each for each in found if each.envelope), found[0])
    _check_outline(saved.report, source)
    report = _respelled(saved.report) if saved.report["bench_version"] == 1 else saved.report
    _check_scores(report, source)
    return SavedReport(report, saved.envelope)


def finite(text: str) -> float | None:
    """A number in JSON, or None for NaN and infinity."""
    value = float(text)
    return value if math.isfinite(value) else None


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308


def _check_outline(report: object, source: str) -> None:
    if not isinstance(report, dict):
        raise InputError(f"{source}: `bench_report` must be the report itself, not {report!r:.60}.")
    version = report.get("bench_version")
    if not is_number(version) or version not in _VERSIONS:
        newer = isinstance(version, int) and version > _VERSIONS[-1]
        advice = " Upgrade pairedbench to read it." if newer else ""
        raise InputError(f"{source} has bench_version {version!r:.60}; only 1 and 2 are known.{advice}")
    for key in (*_ARMS, "comparison"):
        if not isinstance(report.get(key), dict):
            raise InputError(f"{source} is not a whole report: `{key}` must be an object.")


def _check_scores(report: Json, source: str) -> None:
    for owner, key in (("baseline", "per_seed"), ("idea", "per_seed"), ("comparison", "per_seed_diffs")):
        values = report[owner].get(key)
        if not isinstance(values, list | None):
            raise InputError(f"{source}: `{owner}.{key}` must be a list of numbers, not {values!r:.60}.")
        for index, value in enumerate(values or ()):
            if value is not None and not is_number(value):
                raise InputError(f"{source}: `{owner}.{key}[{index}]` must be a number, not {value!r:.60}.")


def _respelled(written: Json) -> Json:
    report = dict(written)
    for arm in _ARMS:
        report[arm] = dict(report[arm])
        _move(report, f"{arm}_sweep", report[arm], "sweep")
        _respell_arm(report[arm], name=report.get("model") if arm == "baseline" else None)
    _move(report, "structural_match", report, "track_justification")
    _move(report, "paired_seed_protocol", report, "protocol")
    signature = report.get("mechanism_signature")
    if isinstance(signature, dict) and isinstance(signature.get("predicted"), str):  # else it is a value
        signature = report["mechanism_signature"] = dict(signature)
        _move(signature, "predicted", signature, "prediction")
    for key in ("track_justification", "math_check", "mechanism_signature"):
        report.setdefault(key, None)
    return report


def _respell_arm(arm: Json, name: object) -> None:
    arm.setdefault("name", name)
    for spelling in ("best_config", "selected_cfg", "selected_config"):
        _move(arm, spelling, arm, "best_cfg")
    arm.setdefault("best_cfg", None)
    if isinstance(arm.setdefault("sweep", None), list):
        arm["sweep"] = [_flat_trial(trial) if isinstance(trial, dict) else trial for trial in arm["sweep"]]
    full = arm.get("full")
    if isinstance(full, dict | None):
        nested = full or {}
        arm.update({key: arm.get(key, nested.get(key)) for key in _SUMMARY})
        arm["full"] = {key: arm[key] for key in _SUMMARY} | nested


def _flat_trial(written: Json) -> Json:
    trial = dict(written)
    _move(trial, "config", trial, "cfg")
    result = trial.get("result")
    if isinstance(result, dict) and all(trial.get(key, value) == value for key, value in result.items()):
        trial.update(trial.pop("result"))
    return {"cfg": None, "mean": None} | trial


def _move(origin: Json, spelling: str, target: Json, key: str) -> None:
    """Two spellings that disagree both stay, so that nothing stored is lost."""
    if spelling in origin and target.get(key) in (None, origin[spelling]):
        target[key] = origin.pop(spelling)
