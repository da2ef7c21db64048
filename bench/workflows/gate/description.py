"""A search, a try and a new gate as documents."""

import math
import statistics
from collections.abc import Sequence
from pathlib import PurePath

from bench.core.text import counted, listed, number, one_line, settings, signed, some, with_spread
from bench.core.verdict import direction
from bench.report.document.blocks import (
    Block,
    Bullets,
    Cell,
    Code,
    Detail,
    Document,
    Header,
    Row,
    Section,
    Table,
    verdict_cell,
)
from bench.workflows.gate.ledger import KEEP, Closing, Ledger, Try
from bench.workflows.gate.plot import progress

TITLE, UNFINISHED = "The log of a search", "unfinished"
_WIDEST_NOTE = 60


def of_start(ledger: Ledger, place: str) -> Document:
    scores = [run.score for run in ledger.stored_runs]
    spread = with_spread(statistics.fmean(scores), statistics.stdev(scores))
    data = [name for name in ledger.inputs if name not in ledger.first and not PurePath(name).is_absolute()]
    editable = [name for name in ledger.first if name not in ledger.incumbent.protected]
    rows = [
        *_rule_rows(ledger),
        Row("Editable", f"{some(editable) or 'No file'}."),
        *[Row("Data", f"No edit may change {some(data)}.")] * bool(data),
        Row("Ledger", place),
        Row("Next", 'Make an edit, and run: pairedbench gate try -m "what it does"'),
    ]
    headline = f"The incumbent has a {ledger.metric} of {spread}, after {counted(ledger.runs, 'run')}."
    return Document(headline, [Header(headline), Bullets(rows)])


def of_answer(decision: str, headline: str, reason: str, notes: Sequence[str], output: str) -> Document:
    return Document(headline, [Header(headline, reason, decision), Bullets(notes), _lines(output)])


def of_try(ledger: Ledger, attempt: Try) -> Document:
    headline = f"Try {attempt.number}: {one_line(attempt.note) or 'no note'}"
    return Document(
        headline, [Header(headline, "", attempt.decision or UNFINISHED), *_details(ledger, attempt)]
    )


def of_search(ledger: Ledger) -> Document:
    tries, closing = ledger.tries, closing_of(ledger)
    is_replay = any(each.commit for each in tries)
    what = "commits are shown to help" if is_replay else "tries were kept"
    outcome = f"{len(ledger.keeps)} of {len(tries)} {what}"
    tiles = [
        (f"{len(ledger.keeps)} of {len(tries)}", "shown to help" if is_replay else "kept"),
        (f"{ledger.runs:,}", "runs, before the closing experiment"),
        (f"{ledger.rules.alpha:.2%}".replace(".00", ""), "bound on the expected share of false keeps"),
        (signed(closing.change), f"confirmed change of {closing.metric}")
        if closing
        else ("none", "confirmed total yet"),
    ]
    lucky = sum(ledger.gain(ours - theirs) > 0 for each in tries for theirs, ours in each.screen.scores()[:1])
    rows = [
        *closing_rows(ledger),
        *_rule_rows(ledger),
        *[Row("One run", f"Judged by their first run alone, {lucky} would have been kept.")] * bool(tries),
        *(
            Row("Run anew", f"The incumbent, since {each.remeasured}.", "warn")
            for each in ledger.incumbents
            if each.remeasured
        ),
    ]
    table = [["try", "decision", "change", "runs", "note", "reason"], *map(_table_row, tries)]
    caption = (
        f"A change is the candidate's mean {ledger.metric} minus the incumbent's. That of a keep runs high, "
        "since its test stopped when it was ahead. A discard is not shown to help."
    )
    each_try = [
        Section(f"Try {each.number}: {one_line(each.note)}", _details(ledger, each), True) for each in tries
    ]
    return Document(
        TITLE,
        [
            Header(f"{outcome}, in {counted(ledger.runs, 'run')}.", tiles=tiles),
            Bullets(rows),
            progress(ledger, closing),
            Table(table, caption, minor=["reason"]),
            Detail(each_try),
        ],
    )


def closing_of(ledger: Ledger) -> Closing | None:
    """The last closing that ran to its end."""
    return next((each for each in reversed(ledger.closings) if each.verdict), None)


def closing_rows(ledger: Ledger) -> list[Row]:
    if not (closing := closing_of(ledger)):
        return [Row("Total", "Not confirmed yet. `pairedbench gate close` measures it.")] * bool(ledger.keeps)
    ends = (
        f" ({closing.level} interval {' to '.join(map(signed, closing.interval))})"
        if closing.interval
        else ""
    )
    until = f", up to try {ledger.incumbents[closing.incumbent].made_by}" * (
        closing.incumbent != ledger.place
    )
    total = f"{change_text(closing.metric, closing.change)}{ends} on {closing.seeds} new seeds"
    rows = [Row("Total", f"{total}{until}: {closing.verdict}.")]
    if closing.untuned_change is not None:
        untuned = f"At the search's own settings the change is {signed(closing.untuned_change)}"
        share = "" if closing.surviving is None else f", which leaves {closing.surviving:.0%} of that gain"
        rows.append(Row("Tuning", f"{untuned}. The total has both ends tuned{share}."))
    touched = [each.commit[:7] for each in ledger.tries if each.commit and each.code == "protected"]
    doubts = [f"The total includes changes to protected files, in {listed(touched)}."] * bool(touched)
    return [*rows, *(Row("Doubt", text, "warn") for text in (*doubts, *closing.doubts))]


def caveats(ledger: Ledger, attempt: Try) -> list[str]:
    """What a keep must not be read without."""
    if attempt.decision != KEEP:
        return []
    setting = ledger.incumbents[attempt.against].setting
    rate = f"the incumbent's lr={number(setting['lr'])}" if "lr" in setting else "the rate in its own code"
    rate = f"its own lr={number(attempt.lr)}" if attempt.lr else rate
    return [
        f'It ran at {rate}, untuned. So a keep means "this program is better", and not that the idea beats a '
        "tuned baseline.",
        "Its change runs high, since the test stopped when it was ahead. `close` measures the total.",
    ]


def change_text(metric: str, change: float | None) -> str:
    return "no score to compare" if change is None else f"{metric} {signed(change)}"


def _table_row(attempt: Try) -> Sequence[Cell]:
    decision, change = attempt.decision or UNFINISHED, attempt.last_stage.change
    return [
        f"{attempt.number} {attempt.commit[:7]}".strip(),
        verdict_cell(decision, decision),
        "" if change is None else signed(change),
        str(attempt.runs),
        one_line(attempt.note, _WIDEST_NOTE),
        attempt.reason,
    ]


def _rule_rows(ledger: Ledger) -> list[Row]:
    score, protected = ledger.rules.options.get("score"), some(ledger.rules.protect)
    sealed = f" {score} stays unused until `close`." * (score not in (None, ledger.metric))
    inherited = settings(ledger.incumbent.setting) or "the rate in the code"
    unprotected = (
        "Nothing, so an edit that makes the evaluation easier would be kept. `init` takes --protect."
    )
    return [
        Row("Decides by", f"{ledger.metric}; {direction(ledger.higher_is_better)}.{sealed}"),
        Row("Rate", f'Candidates inherit {inherited}, untuned. So a keep means "this program is better".'),
        Row("Protected", protected) if protected else Row("Protected", unprotected, "warn"),
    ]


def _details(ledger: Ledger, attempt: Try) -> list[Block]:
    rows = [
        *[Row("Reason", attempt.reason)] * bool(attempt.reason),
        Row(
            "Change",
            f"{change_text(ledger.metric, attempt.last_stage.change)}, in {counted(attempt.runs, 'run')}",
        ),
        Row("Date", attempt.date),
        *[Row("Margin", number(attempt.margin))] * bool(attempt.margin),
        *[Row("Rate", number(attempt.lr))] * bool(attempt.lr),
    ]
    for label, stage in (("Screen", attempt.screen), ("Test", attempt.test)):
        diffs = [ours - theirs for theirs, ours in stage.scores()] if stage else []
        rows += [
            Row(label, ", ".join(signed(each, 2) if math.isfinite(each) else "failed" for each in diffs))
        ] * bool(diffs)
    return [Bullets(rows), _lines(attempt.output), _lines(attempt.patch)]


def _lines(text: str) -> Code | None:
    return Code(text.expandtabs(4).splitlines()) if text else None
