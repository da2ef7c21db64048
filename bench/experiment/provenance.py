"""What was run and where, in enough detail to repeat it and to tell it from another experiment."""

import functools
import hashlib
import inspect
import json
import math
import platform
from collections.abc import Callable, Mapping
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from bench.core import catalog
from bench.core.idea import Idea
from bench.core.record import Json, json_safe
from bench.experiment.command import command_for
from bench.experiment.objects import object_hashes
from bench.experiment.plan import Plan
from bench.training.devices.placement import Placement
from bench.version import VERSION

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy")
# No config can spell frozen settings. Not `python -m`, which would import from the report's folder.
_RERUN = "pairedbench rerun bench_report.json"


def provenance_of(plan: Plan, placement: Placement) -> Json:
    config, device = config_of(plan), placement.devices[0]
    objects = [part for part in ("idea", "model", "track") if part not in plan.named]
    return {
        "experiment": experiment_id(plan),
        "config": config,
        "python_objects": objects,
        "command": _RERUN if plan.frozen else None if objects else command_for(config),
        "frozen": [{"role": choice.role, "name": choice.name} for choice in plan.frozen],
        **inputs_of(plan),
        "object_hashes": object_hashes(plan),
        "versions": {
            "pairedbench": VERSION,
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in _LIBRARIES},
        },
        "device": {
            "platform": device.platform,
            "kind": device.device_kind,
            "count": len(placement.devices),
            "hosts": len({each.process_index for each in placement.devices}),
        },
        "precision": {
            "training": "float32",
            "matmul": plan.matmul,
            "deterministic": plan.deterministic,
            "signatures": "float64",
        },
    }


def inputs_of(plan: Plan) -> Json:
    """What tells whether the code is still that of an earlier run."""
    files = _file_hashes(plan)
    return {
        "track_version": plan.track.version,
        "idea_source_hash": source_hash(plan.idea),
        "model_source_hash": source_hash(plan.baseline),
        "track_source_hash": files.get("track") or _digest(_source_of(plan.track.generate)),
        "file_hashes": files,
    }


def _file_hashes(plan: Plan) -> dict[str, str]:
    named = sorted(plan.named.items())
    return {kind: _digest_of_file(catalog.find(kind, entry["name"])) for kind, entry in named}


def config_of(plan: Plan) -> Json:
    """The resolved config, under the command line's keys."""
    own_names = {"idea": plan.idea.name, "model": plan.baseline.name, "track": plan.track.name}
    return json_safe(
        {
            **{part: _spelled_out(plan.named.get(part, {"name": name})) for part, name in own_names.items()},
            "protocol": asdict(plan.protocol),
            "sweep": asdict(plan.sweep),
            "seeds": "auto" if plan.sequential else plan.seeds,
            "match": plan.match,
            "ablate": plan.ablate,
            "margin": plan.margin,
            "effect": plan.effect,
            "matmul": plan.matmul,
            "deterministic": plan.deterministic,
        }
    )


def _spelled_out(value: Any) -> Any:
    """An option of NaN or infinity as a word, since strict JSON would make it null: another option."""
    if isinstance(value, Mapping):
        return {key: _spelled_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spelled_out, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def experiment_id(plan: Plan) -> str:
    arms = [_identity(arm) for arm in (plan.baseline, plan.idea)]
    files = [*_file_hashes(plan).values(), *object_hashes(plan).values()]
    frozen = [(choice.role, choice.name, choice.setting) for choice in plan.frozen]
    track = (plan.track.version, plan.track.data, plan.budget)
    return _digest(json.dumps(json_safe([config_of(plan), files, track, arms, *frozen]), sort_keys=True))


def _identity(arm: Idea) -> list[Any]:
    """With its claims, so that moving a bound cannot erase the report in which it failed."""
    claims = [(each.name, each.low, each.high, _source_of(each.measure)) for each in arm.signatures]
    return [source_hash(arm), arm.grid, arm.fixed, arm.claim, arm.ablation, claims]


def source_hash(idea: Idea) -> str:
    """Of the files, or the notebook cells, that define the idea's functions and what is bound to them."""
    return _digest("".join(map(_source_of, idea.functions.values())))


def _source_of(function: Callable[..., Any]) -> str:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        bound = [*function.args, *function.keywords.values()]
        sources = map(_source_of, filter(callable, [function.func, *bound]))
        return "".join([*sources, json.dumps(json_safe([function.args, function.keywords]))])
    if isinstance(function, type):  # a class in a notebook has no source, but its methods do
        methods = filter(_is_handwritten, map(inspect.unwrap, vars(function).values()))
        return "".join(dict.fromkeys(map(_source_of, [function.__call__, *methods])))
    try:
        path = Path(inspect.getfile(function))
        return path.read_text(encoding="utf-8") if path.is_file() else inspect.getsource(function)
    except (OSError, TypeError, UnicodeError):
        return getattr(function, "__qualname__", "")


def _is_handwritten(method: object) -> bool:
    """The methods that a dataclass generates differ between versions of Python."""
    if not inspect.isfunction(method):
        return False
    return method.__code__.co_filename != "<string>" and method.__module__ != "dataclasses"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _digest_of_file(path: Path) -> str:
    return _digest(path.read_text(encoding="utf-8", errors="replace"))
