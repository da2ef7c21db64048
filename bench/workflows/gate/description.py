"""A search, a try and a new gate as documents."""

import math
import statistics
from collections.abc import Iterator, Sequence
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
from bench.training.external.credentials import PLACEHOLDER
from bench.workflows.gate.ledger import CRASH, DISCARD, KEEP, Closing, Ledger, Try
from bench.workflows.gate.plot import progress

TITLE, UNFINISHED = "The log of a search", "unfinished"
_WIDEST_NOTE = 60


def of_start(ledger: Ledger, place: str) -> Document:
    scores = [run.score for run in ledger.stored_runs]
    spread = with_spread(statistics.fmean(scores), statistics.stdev(scores))
    editable = [name for name in ledger.first if name not in ledger.incumbent.protected]
    rows = [*_rule_rows(ledger), Row("Editable", some(editable) or "no file")]
    if data := [
        name for name in ledger.inputs if name not in ledger.first and not PurePath(name).is_absolute()
    ]:
        rows.append(Row("Watched", f"{some(data)}. A change there is no edit, and may stop the search."))
    if secrets := list(dict.fromkeys(PLACEHOLDER.findall(str(ledger.rules.options)))):
        rows.append(Row("Secrets", f"Later commands need {listed(secrets)} in the environment.", "warn"))
    rows += [
        Row("Ledger", place),
        Row("Next", 'Make an edit, and run: pairedbench gate try -m "what it does"'),
    ]
    headline = f"The incumbent has a {ledger.metric} of {spread}, after {counted(ledger.runs, 'run')}."
    return Document(headline, [Header(headline), Bullets(rows)])


def of_answer(decision: str, headline: str, reason: str, notes: Sequence[str], output: str) -> Document:
    rows = [Row("Note", text) for text in notes]
    return Document(headline, [Header(headline, reason, decision), Bullets(rows), _lines(output)])


def of_try(ledger: Ledger, attempt: Try) -> Document:
    header = Header(_title(attempt), "", attempt.decision or UNFINISHED)
    return Document(header.headline, [header, *_details(ledger, attempt)])


def of_search(ledger: Ledger) -> Document:
    tries, closing = ledger.tries, closing_of(ledger)
    kept = f"{len(ledger.keeps)} of {len(tries)}"
    outcome = "commits are shown to help" if any(each.commit for each in tries) else "tries were kept"
    tiles = [
        (kept, outcome),
        (f"{ledger.runs:,}", "runs, before the closing experiment"),
        (f"{100 * ledger.rules.alpha:g}%", "bound on the expected share of false keeps"),
        (signed(closing.change), f"confirmed change of {closing.metric}")
        if closing
        else ("n/a", "confirmed total"),
    ]
    table = [["try", "decision", "change", "seeds", "runs", "note", "reason"], *map(_table_row, tries)]
    caption = (
        f"A change is the candidate's mean {ledger.metric} minus the incumbent's, on the seeds of its last "
        "stage. That of a keep runs high, since its test stopped when it was ahead. A discard is not shown "
        "to help."
    )
    return Document(
        TITLE,
        [
            Header(f"{kept} {outcome}, in {counted(ledger.runs, 'run')}.", tiles=tiles),
            Bullets([*closing_rows(ledger), *_rule_rows(ledger), *_history_rows(ledger)]),
            progress(ledger, closing),
            Table(table, caption, minor=["reason"]),
            Detail([Section(_title(each), _details(ledger, each), folded=True) for each in tries]),
        ],
    )


def closing_of(ledger: Ledger) -> Closing | None:
    """The last closing that ran to its end."""
    return next((each for each in reversed(ledger.closings) if each.verdict), None)


def closing_rows(ledger: Ledger) -> Iterator[Row]:
    if not (closing := closing_of(ledger)):
        if ledger.keeps:
            yield Row("Total", "Not confirmed yet. `pairedbench gate close` measures it.")
        return
    total = change_text(closing.metric, closing.change)
    if closing.interval:
        total += f" ({closing.level} interval {' to '.join(map(signed, closing.interval))})"
    doubts = list(doubts_of(ledger, closing))
    verdict = f"{closing.verdict}, with {counted(len(doubts), 'doubt')}" if doubts else closing.verdict
    yield Row("Total", f"{total} on {closing.seeds} new seeds: {verdict}.")
    if closing.untuned_change is not None:
        untuned = f"At the search's own settings the change is {signed(closing.untuned_change)}"
        share = "" if closing.surviving is None else f", which leaves {closing.surviving:.0%} of that gain"
        yield Row("Tuning", f"{untuned}. The total has both ends tuned{share}.")
    for doubt in doubts:
        yield Row("Doubt", doubt, "warn")


def doubts_of(ledger: Ledger, closing: Closing) -> Iterator[str]:
    """The caveats on a search's total."""
    last = ledger.incumbents[closing.incumbent].made_by
    if later := [each.commit[:7] for each in ledger.tries[last:] if each.commit]:
        yield f"The total ends at {ledger.tries[last - 1].commit[:7]}, since {some(later)} gave no score."
    elif last != ledger.incumbent.made_by:
        yield f"The total ends at try {last}, and leaves out the later keeps."
    if touched := [each.commit[:7] for each in ledger.tries if each.commit and each.code == "protected"]:
        yield f"The total includes changes to protected files, in {listed(touched)}."
    yield from closing.doubts


def notes_on(ledger: Ledger, attempt: Try, is_stored: bool) -> Iterator[str]:
    """The notes that go with the answer to a try."""
    if attempt.decision == KEEP:
        if is_stored:
            yield "The code and configuration are still those of this keep, so nothing new was judged."
        setting = ledger.incumbents[attempt.against].setting
        rate = (
            f"the incumbent's lr={number(setting['lr'])}"
            if "lr" in setting
            else "the learning rate in its own code"
        )
        rate = f"its own lr={number(attempt.lr)}" if attempt.lr else rate
        yield (
            f'It ran at {rate}, untuned. So a keep means "this program is better", and not that the idea '
            "beats a tuned baseline."
        )
    elif attempt.decision == CRASH and is_stored:
        yield "To run it again, add --retry."
    elif attempt.decision == DISCARD:
        for keep in ledger.keeps:
            (gone, new), (removed, added) = (_changed_lines(each.patch) for each in (keep, attempt))
            if keep.number < attempt.number and (gone or new) and new <= removed and gone <= added:
                yield f"It undoes try {keep.number}, which was kept. `gate log {keep.number}` has that edit."


def change_text(metric: str, change: float | None) -> str:
    return "no score to compare" if change is None else f"{metric} {signed(change)}"


def _changed_lines(patch: str) -> tuple[set[str], set[str]]:
    """The lines that a patch removes, and those that it adds."""
    lines = [line for line in patch.splitlines() if not line.startswith(("--- ", "+++ "))]
    removed, added = ({line[1:] for line in lines if line.startswith(sign)} for sign in "-+")
    return removed, added


def _title(attempt: Try) -> str:
    return f"Try {attempt.number}: {one_line(attempt.note) or 'no note'}"


def _table_row(attempt: Try) -> Sequence[Cell]:
    decision, change = attempt.decision or UNFINISHED, attempt.last_stage.change
    return [
        f"{attempt.number} {attempt.commit[:7]}".strip(),
        verdict_cell(decision, decision),
        "" if change is None else signed(change),
        str(len(attempt.last_stage.scores()) or ""),
        str(attempt.runs),
        one_line(attempt.note, _WIDEST_NOTE),
        attempt.reason,
    ]


def _rule_rows(ledger: Ledger) -> Iterator[Row]:
    rules, score = ledger.rules, ledger.rules.options.get("score")
    subject = (
        rules.options.get("command") or f"{rules.options['idea']['name']} on {rules.options['track']['name']}"
    )
    yield Row("Runs", subject if rules.folder == "." else f"{subject}, in {rules.folder}")
    sealed = "" if score in (None, ledger.metric) else f" {score} stays unused until `close`."
    yield Row("Decides by", f"{ledger.metric}; {direction(ledger.higher_is_better)}.{sealed}")
    inherited = settings(ledger.incumbent.setting) or "the rate in the code"
    yield Row("Rate", f'Candidates inherit {inherited}, untuned. So a keep means "this program is better".')
    if rules.protect:
        yield Row("Protected", some(rules.protect))
    elif rules.kind == "program":  # an idea's evaluation is its track, which no edit can change
        text = "Nothing, so an edit that makes the evaluation easier would be kept. `init` takes --protect."
        yield Row("Protected", text, "warn")


def _history_rows(ledger: Ledger) -> Iterator[Row]:
    first_runs = [scores[0] for each in ledger.tries if (scores := each.screen.scores())]
    if first_runs:
        ahead = sum(ledger.gain(ours - theirs) > 0 for theirs, ours in first_runs)
        yield Row("One run", f"Judged by their first run alone, {ahead} would have been kept.")
    for incumbent in ledger.incumbents:
        if incumbent.remeasured:
            yield Row("Run anew", f"The incumbent, since {incumbent.remeasured}.", "warn")


def _details(ledger: Ledger, attempt: Try) -> list[Block]:
    def diffs(scores: Sequence[tuple[float, float]]) -> str:
        values = (ours - theirs for theirs, ours in scores)
        return ", ".join(signed(each, 2) if math.isfinite(each) else "failed" for each in values)

    texts = {
        "Reason": attempt.reason,
        "Change": change_text(ledger.metric, attempt.last_stage.change),
        "Runs": attempt.runs,
        "Date": attempt.date,
        "Margin": attempt.margin and number(attempt.margin),
        "Rate": attempt.lr and number(attempt.lr),
        "Stored seeds": diffs(attempt.screen.scores()),
        "Fresh seeds": attempt.test and diffs(attempt.test.scores()),
    }
    rows = [Row(label, str(text)) for label, text in texts.items() if text]
    return [Bullets(rows), _lines(attempt.output), _lines(attempt.patch)]


def _lines(text: str) -> Code | None:
    return Code(text.expandtabs(4).splitlines()) if text else None
