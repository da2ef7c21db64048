"""An evaluator for OpenEvolve that lets the gate decide. Run `pairedbench gate init` in this folder first.

OpenEvolve ranks programs by one number. A kept program gets the sum of the gains so far, and any other gets
less than every program that was ever kept.
"""

from pathlib import Path

from openevolve.evaluation_result import EvaluationResult

import bench

EVOLVED = "train.py"


def evaluate(program_path):
    gate = bench.Gate()
    try:
        answer = gate.try_edit(Path(program_path).name, files={EVOLVED: Path(program_path).read_text()})
    except bench.Gate.NoEdit:  # the initial program, or a copy of the best one
        return {"combined_score": gate.log().gain}
    score = {"keep": gate.log().gain, "discard": -1.0, "crash": -2.0}[answer.decision]
    return EvaluationResult({"combined_score": score}, {"gate": str(answer)})
