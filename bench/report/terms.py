"""What a report's backend could measure, and the words that the report uses for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.text import listed, some
from bench.core.verdict import direction
from bench.report.document.blocks import Row
from bench.report.provenance import External
from bench.report.record import RunRecord

PATCH = "changes.patch"  # beside a report
_UNCHECKED = (
    "The kit cannot see into a program. It ran no leak test, no trivial predictor, no signature or ablation, "
    "and no baseline of equal cost or recipe, and cannot tell that the arms train equally long on one split."
)


@dataclass(frozen=True, kw_only=True)
class Terms:
    """One backend's abilities and wording. The defaults describe JAX models."""

    track: str | None  # None where the kit knows nothing of the task
    selects_higher: bool  # whether a higher score is better in tuning
    counts_steps: bool = True  # whether a step's FLOPs and time are known, or only a whole run's time
    knows_test_split: bool = True
    selected_by: str | None = None  # the metric that tuning reads, where it is not the validation score
    work_unit: str = "training steps"
    seed_fixes: str = "a seed's data and order"
    bad_ending: str = "diverged"
    arms: Sequence[Row] = ()  # rows of the summary that say what the arms are
    unchecked: Sequence[Row] = ()
    cost_note: str = ""
    # Clauses for the paragraph of methods, where the report has no recipe to make them from.
    training: str = ""
    randomness: str = ""
    python_call: str = ""


def terms_of(record: RunRecord) -> Terms:
    if (external := record.provenance.external) is None:
        return Terms(track=record.track, selects_higher=record.higher_is_better)
    commit = f", with the baseline at commit {external.against[:7]}" if external.against else ""
    deaf = [f"the {role}" for role, arm in record.arms.items() if arm.runs and arm.runs.ignores_seed]
    return Terms(
        track=None,
        selects_higher=(external.select_direction or record.metric_direction) == direction(True),
        counts_steps=False,
        knows_test_split=False,
        selected_by=external.select,
        work_unit="runs",
        seed_fixes="a seed",
        bad_ending="diverged or failed",
        arms=_programs(external),
        unchecked=[Row("Not checked", _UNCHECKED)],
        cost_note="Wall time is the cost. Some runs came from the store, and were timed when they first ran."
        if record.timing.reused_steps
        else "The arms took turns, and wall time is their cost.",
        training=f"each arm was a {external.kind} of our own, which trained and scored its model{commit}.",
        randomness=f"the seed had no effect on the scores of {listed(deaf)}."
        if deaf
        else "each seed was passed to both arms, and varied whatever their code draws from it.",
        python_call=f"bench.run_external({external.idea}, baseline={external.baseline}, ...)",
    )


def _programs(external: External) -> list[Row]:
    rows = [Row("Baseline", external.baseline), Row("Idea", external.idea)] * (external.kind == "command")
    if external.replacements:
        rows.append(Row("Replaced", "; ".join(external.replacements)))
    if external.against or external.from_gate:
        files = some(external.diff) or "no tracked file"
        kept = f" The patch is in {PATCH}." * bool(external.patch)
        start = f"commit {external.against[:7]}" if external.against else "the search began"
        rows.append(Row("Changes", f"Since {start}: {files}.{kept}"))
    shared = [
        *[f"The runs read {some(external.untracked)}, which git does not track, so both arms have the same."]
        * bool(external.untracked),
        *[f"All runs may write to {some(external.share)}."] * bool(external.share),
    ]
    return rows + [Row("Shared", " ".join(shared))] * bool(shared)
