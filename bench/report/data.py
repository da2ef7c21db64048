"""What a report says about fixed data: how much of it was used, and what that means for the verdict."""

from collections.abc import Iterator

from bench.core.verdict import BETTER, WORSE
from bench.core.warning import SAMPLED_DATA, ResultWarning
from bench.report.archive import MOST_SAMPLES
from bench.report.document.blocks import Row
from bench.report.record import RunRecord


def data_rows(record: RunRecord) -> list[Row]:
    if not (record.data and record.data.summary):
        return []
    return [Row("Data", " ".join([*record.data.summary, *_sizes_used(record), *_saved_rows(record)]))]


def limit_rows(record: RunRecord) -> list[Row]:
    """The row that says whether more seeds or more data would sharpen the result."""
    if _shares_validation(record):
        text = "The validation examples: all seeds share them, and p does not count their luck."
    elif (luck := record.comparison.examples) is None:
        return []
    elif luck.blocks < 2:
        text = "Too few test examples, groups or examples of one class for any verdict. Give more data."
    elif luck.limited_by == "examples":
        text = "The test examples, more than the seeds. More data would narrow the interval most."
    else:
        text = "The seeds, more than the test examples. More seeds would narrow the interval most."
    return [Row("Limited by", text)]


def about_data(record: RunRecord) -> Iterator[ResultWarning]:
    if not (data := record.data):
        return
    is_asked = record.provenance.config.protocol.extras.get("n_train") is not None
    if data.most_trained and data.most_trained == record.protocol.n_train and not is_asked:
        available = data.examples.get("train", 0)
        message = (
            f"Only {data.most_trained:,} of {available:,} training examples were used, the default "
            f"limit. Training on all of them could reverse the result. Set protocol.n_train={available}."
        )
        yield ResultWarning(SAMPLED_DATA, message, undermines_win=True)
    is_decided = record.comparison.verdict in (BETTER, WORSE) and not record.has_untrained_arm
    if _shares_validation(record) and record.comparison.verdict == BETTER:
        message = (
            "All seeds measured their cost on the same validation examples, so the verdict holds for these "
            "examples only. Use data that is split into folds, or judge=score: both count that luck."
        )
        yield ResultWarning("shared_test", message, undermines_win=True)
    elif data.hash and data.examples and is_decided and not (record.comparison.examples or record.judge):
        message = (
            "All seeds were tested on the same examples, and the luck of those was not measured. Run it "
            "again with this release, and give a track of your own its `blocks`."
        )
        yield ResultWarning("shared_test", message, undermines_win=True)


def _shares_validation(record: RunRecord) -> bool:
    """Whether one fixed set of validation examples decides every seed's cost of reaching the target."""
    data = record.data
    return bool(record.judge and data and data.hash and data.examples and data.folds < 2)


def _sizes_used(record: RunRecord) -> Iterator[str]:
    rules, counts = record.protocol, record.data.examples if record.data else {}
    used = {"train": rules.n_train, "validation": rules.n_val, "test": rules.n_test}
    purposes = {"train": "training", "validation": "validation", "test": "the test"}
    if fewer := [f"{n:,} for {purposes[split]}" for split, n in used.items() if 0 < n < counts.get(split, 0)]:
        yield f"This run used a fixed random sample of them: {', '.join(fewer)}."


def _saved_rows(record: RunRecord) -> Iterator[str]:
    if record.data and record.data.hash and not record.is_invalid:
        yield (
            f"A saved folder holds rows of this data: the targets of up to {MOST_SAMPLES} test examples are "
            "in trained.npz, and some are drawn in report.html."
        )
