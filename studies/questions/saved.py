"""Keeps each run and measurement in a folder, so that a study goes on where it stopped."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bench

ORIGINAL_TRACKS = {
    "edge_feedback": "dynamics",
    "mealy": "dynamics",
    "spherical_rope": "sequence",
    "symplectic": "dynamics",
    "port_hamiltonian": "dynamics",
}
SHARED = bench.Protocol(tuning_seeds=4)  # most questions are about one setting of an idea
# For questions that would cost too much with that. The trials all go to the learning rate.
SHORT = {
    "protocol": bench.Protocol(name="short", trials=6, tuning_seeds=2, finalists=1),
    "sweep": {"lr": [0.003, 0.008, 0.024, 0.068], "weight_decay": [0.0]},
    "match": "none",
}


@dataclass(frozen=True)
class Saved:
    """What is in the folder is read and not repeated, whatever has happened to the code since."""

    folder: Path
    text: Path | None = None  # for language modelling, since the kit ships no text

    def run(self, name: str, idea: Any, track: Any, **options: Any) -> bench.Report:
        """`bench.run`, kept under `name`."""
        folder = self.folder / name
        if not (folder / "bench_report.json").exists():
            bench.run(idea, track, **{"protocol": SHARED, **options}).save(folder)
        return bench.load(folder)

    def standard(self, protocol: str, idea: str, track: str | None = None) -> bench.Report:
        """The run with every default, except that cost is matched only where it could explain a win."""
        track = track or ORIGINAL_TRACKS[idea]
        name = f"{protocol}/{idea}/{track}"
        rules = SHARED if protocol == "shared" else protocol
        report = self.run(name, idea, track, protocol=rules, match="none")
        if any(doubt["code"] == "cost_mismatch" for doubt in report.to_dict()["doubts"]):
            return self.run(f"matched/{name}", idea, track, protocol=rules)
        return report

    def measured(self, name: str, measure: Callable[[], Any]) -> Any:
        """A measurement that JSON can hold, kept under `name`."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            text = json.dumps(measure())
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            partial.write_text(text)
            partial.replace(path)
        return json.loads(path.read_text())


def chosen(report: bench.Report, *names: str) -> dict[str, Any]:
    """These of the idea's values, as tuning chose them."""
    setting = report.to_dict()["idea"]["best_cfg"]
    return {name: setting[name] for name in names}


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("runs/ideas"), help="default: %(default)s")
    return parser
