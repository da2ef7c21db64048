"""Support for version 1 reports, and for the reports of earlier releases."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from bench.core.record import Json

if TYPE_CHECKING:  # a track imports JAX, which reading a report must not need
    from bench.core.track import Track
    from bench.report.record import DataRecord, RunRecord

_SUMMARY = ("mean", "std", "per_seed", "n")


def respelled(written: Json) -> Json:
    """A report of version 1 in the spellings of version 2, with None for what it lacks."""
    report = dict(written)
    for arm in (role for role in ("baseline", "idea") if isinstance(report.get(role), dict)):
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
    """Moves a value to its present key. If the two keys disagree both stay, so that nothing is lost."""
    if spelling in origin and target.get(key) in (None, origin[spelling]):
        target[key] = origin.pop(spelling)


def track_entry(record: "RunRecord", entry: Mapping[str, Any]) -> Json:
    """A track's config, with options to read it as release 0.2 did: all columns, second class positive."""
    data = record.data
    if not data or data.folds or entry["name"] not in ("table", "series"):
        return dict(entry)
    classes = data.classes or []
    positive = {"positive": classes[1]} if record.on_scores.metric == "F1" and len(classes) == 2 else {}
    return {"keep": [name for name in data.columns if name != "the target"], **positive, **entry}


def reading_changes(stored: "DataRecord | None", track: "Track") -> Iterator[str]:
    """Compares the summary of a report's data with that of the track given for it, and yields warnings.

    Without `metric`, pairedbench once read a frame of numbers as an array, and did not stratify classes.
    """
    described = track.data if isinstance(track.data, Mapping) else {}  # a user's track may hold anything
    was, now = " ".join(stored.summary if stored else ()), str(described.get("summary"))
    if stored and (
        lost := [
            name for name in described.get("columns_left_out", ()) if name not in stored.columns_left_out
        ]
    ):
        yield f"The run used columns that this track leaves out. To match its weights, pass keep={lost}."
    if "of the shape (time, features) = (1, " in was and "that are rows of" in now:
        yield (
            "The run read its inputs as a plain array, and this track reads them as a table. To match the "
            "saved weights, build the track from `frame.to_numpy(float)`."
        )
    if "split at random" in was and "within each class" not in was and "within each class" in now:
        yield (
            "The run's split was not stratified by class, and `from_arrays` now stratifies it. Inputs are "
            "scaled by the training split, so the predictions are only close to the run's. For exact ones, "
            "run the experiment again, or use the release of pairedbench that wrote the report."
        )
