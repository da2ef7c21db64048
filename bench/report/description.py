"""A report as a document, in the order in which a reader's questions come."""

from bench.core.text import number, p_text, settings, signed
from bench.core.verdict import direction
from bench.report import summary
from bench.report.archive import Archive
from bench.report.data import data_rows
from bench.report.document.blocks import (
    Block,
    Bullets,
    Cell,
    Code,
    Detail,
    Document,
    Header,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    note,
)
from bench.report.figures import samples, seeds, shares, signatures, target, training
from bench.report.mechanism_rows import mechanism_tiles
from bench.report.methods import methods
from bench.report.record import RunRecord
from bench.report.terms import terms_of

_NO_ARRAYS = Archive()
_NO_WARNINGS_IN_VERSION_1 = "A version 1 report has none. `python -m bench audit` looks for faults in it."


def describe(record: RunRecord, archive: Archive = _NO_ARRAYS) -> Document:
    protocol = f"protocol {record.protocol.name}" if record.protocol.name else "from a version 1 report"
    seed_count = summary.paired_seeds(record)
    survived = summary.controls_survived(record)
    setup = f"Track {record.track}, {protocol}, {seed_count}"
    setup += summary.on_devices([record.provenance.device.name])
    setup += survived and f"; the win holds against {survived}"
    none = Row("Warnings", _NO_WARNINGS_IN_VERSION_1 if record.is_version_1 else "none")
    rows = [
        *summary.findings(record),
        *data_rows(record),
        *(summary.other_warnings(record) or [none] * (not record.warnings)),
    ]
    # The paragraph of methods has the versions, where there is one.
    facts = [f"{name} {version}" for name, version in record.provenance.versions.items() if record.is_invalid]
    facts += [f"experiment {record.provenance.experiment}"] if record.provenance.experiment else []
    blocks = [
        Header(
            summary.headline(record),
            setup,
            record.verdict.practical,
            [] if record.is_invalid else _tiles(record),
        ),
        Bullets(rows),
        *([] if record.is_invalid else _evidence(record, archive)),
        Detail([Section("Repeat it", [Code(summary.how_to_run(record))]), note(" · ".join(facts))]),
        note(_reuse(record)),
    ]
    return Document(record.title, blocks)


def _evidence(record: RunRecord, archive: Archive) -> list[Block]:
    spread = f"Mean ± sample standard deviation over the seeds; {direction(record.higher_is_better)}."
    if record.comparison.ratio is not None:
        spread += " The ratio in the verdict is the geometric mean of the seeds' ratios."
    spread = " ".join([spread, *summary.table_notes(record)])
    return [
        target.cost_to_target(record),
        Section(
            "Paired seeds", [Detail(seeds.paired_seeds(record)), _arm_table(record), Detail([note(spread)])]
        ),
        shares.components(record),
        training.readings(record.on_scores),
        training.learning_curves(record, archive),
        training.tuning(record),
        training.cost(record),
        signatures.signatures(record),
        Detail([samples.sample_predictions(record, archive)]),
        Detail(
            [
                Section(
                    "Method and limits",
                    [Paragraph(methods([record])), Bullets(summary.limits(record)), _recipe_table(record)],
                )
            ]
        ),
    ]


def _tiles(record: RunRecord) -> list[tuple[str, str]]:
    comparison, better = record.comparison, direction(record.higher_is_better)
    if comparison.ratio is None:
        effect = signed(comparison.delta_mean), f"difference in {record.metric}; {better}"
    else:
        effect = f"{number(comparison.ratio)}×", f"the baseline's {record.metric}; {better}"
    ties, pairs = comparison.diffs.count(0), comparison.n_pairs or len(comparison.diffs)
    wins = "n/a" if comparison.idea_wins is None else f"{comparison.idea_wins} of {pairs}"
    return [
        effect,
        (wins, "seeds won by the idea" + (f", {ties} tied" if ties else "")),
        (p_text(comparison.p_value) or "n/a", "p, two-sided"),
        *mechanism_tiles(record),
    ]


def _arm_table(record: RunRecord) -> Table:
    columns = dict([("params", summary.parameters), summary.work(record)])
    if terms_of(record).counts_steps:
        columns["ms/step"] = lambda arm: number(arm.step_s and arm.step_s * 1e3, 2)
    tested = record.on_scores
    judged = [record.metric, "missed"] if record.judge else []
    rows: list[list[Cell]] = [["", *judged, summary.scored(tested), *columns, "setting"]]
    for role, arm in record.arms.items():
        to_target = [summary.score(arm), str(len(arm.arrival.missed))] if judged else []
        costs = (cell(arm) for cell in columns.values())
        rows.append([arm.name, *to_target, summary.score(tested.arms[role]), *costs, summary.setting(arm)])
    for name, mean in record.references.items():
        texts = name, *[""] * len(judged), number(mean), "", "", "", "reference"
        rows.append([Span(text, "muted") for text in texts])
    return Table(rows)


def _recipe_table(record: RunRecord) -> Table | None:
    if set(record.changes or ()) <= {"model"}:  # the paragraph of methods has the one recipe
        return None
    recipes = {arm.name: arm.recipe for arm in (record.baseline, record.idea) if arm.recipe}
    columns = [
        summary.recipe_parts(recipe) | {"values": settings(recipe.values)} for recipe in recipes.values()
    ]
    return (
        Table([["recipe", *recipes], *([part, *(each[part] for each in columns)] for part in columns[0])])
        if columns
        else None
    )


def _reuse(record: RunRecord) -> str:
    reused, total = record.timing.reused_steps, record.timing.reused_steps + record.timing.steps
    return f"Reused {reused:,} of {total:,} {terms_of(record).work_unit}." if reused else ""
