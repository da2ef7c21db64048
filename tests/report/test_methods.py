"""The paragraph of methods says what was done, and nothing that the report does not hold."""

import html
import re
import shutil
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
from markdown_it import MarkdownIt

import bench
from bench.report.methods import methods
from bench.report.report import record_of
from tests.report.support import HOSTILE, KINDS, named, with_scores
from tests.support import SHARED, a_race, a_win, run

SAMPLES = Path(__file__).parents[1] / "formats/samples"


def said(*reports, correction=""):
    return methods(list(map(record_of, reports)), correction)


def edited(report, **changes):
    """A key is a path through the report, joined by double underscores."""
    content = report.to_dict()
    for path, value in changes.items():
        *parents, last = path.split("__")
        holder = content
        for key in parents:
            holder = holder[key]
        holder[last] = value
    return bench.Report(content)


def missing(text, *facts):
    return [fact for fact in facts if fact not in text]


def fresh(report, seconds=150):
    return edited(report, timing__total_s=seconds, timing__steps=1000, timing__reused_steps=0)


def test_it_answers_a_checklist():
    assert not missing(
        said(fresh(a_win())),
        "We compared the idea curved with the baseline linear on the task toy.",
        *("AdamW", "clipped to norm 1", "batches of 16", "12 epochs on 128 examples"),
        *("10 tuning trials on 2 separate seeds", "up to 2 finalists", "weight decay in {0.0, 0.01, 0.1}"),
        *(
            "learning rate from 0.004 to 2.5",
            "8 paired seeds",
            "initial weights",
            "sample standard deviation",
        ),
        *("an exact two-sided sign-flip", "at the 0.05 level", "95% confidence intervals"),
        *("the idea without its mechanism", "Holm's method for 2 comparisons"),
        "108 training runs. All of it took 2.5 min",  # 3 arms × (10 × 2 + 2 × 8)
        *("on the CPU", f"pairedbench {bench.__version__}", f"JAX {jax.__version__}"),
    )


def test_the_wall_time_of_a_run_from_the_store_is_not_given_as_its_cost():
    speeds = {f"{arm}__step_s": 0.5 for arm in ("baseline", "idea", "ablation")}
    stored = edited(a_win(), timing__total_s=4.0, timing__steps=10, timing__reused_steps=990, **speeds)
    assert "an estimate: 86 min" in said(stored)  # 108 runs of 96 steps
    assert "wall-clock" not in said(stored)
    partly = edited(stored, timing__steps=750, timing__reused_steps=250)
    assert "4 s of wall-clock time, with 25% of the training reused" in said(partly)


@pytest.mark.parametrize(
    ("options", "facts", "falsehood"),
    [
        (
            {"protocol": {"name": "fair", "trials": 2}},
            ["Each seed of each arm had 2", "8 training runs"],
            "finalists",
        ),
        (
            {"protocol": "v1", "seeds": 5},
            ["on test data", "4 paired seeds, and the idea on 5", "constant"],
            "clip",
        ),
    ],
)
def test_each_protocol_is_described_as_it_ran(options, facts, falsehood):
    text = said(run(**{"seeds": 2} | options))
    assert not missing(text, "No control arm was run", *facts)
    assert falsehood not in text


@pytest.mark.parametrize(
    ("changes", "fact"),
    [
        ({"protocol__smoke": True}, "smoke run, too short to support a claim"),
        ({"idea__diverged": [2]}, "Seeds that diverged were kept"),
        ({"comparison__p_exact": False}, "a sampled two-sided"),
        ({"comparison__margin": 0.02}, "equivalence was 2%"),
        ({"provenance__config__seeds": "auto"}, "after 8, 16 and 32 seeds at thresholds of 0.008"),
        ({"comparison__alpha": 0.008}, "99.2% confidence intervals (95% against a control)"),
        ({"data": {"hash": "ab", "examples": {"test": 9}}}, "the data and its split were fixed"),
        ({"provenance__python_objects": []}, "the batch order and the examples drawn"),
        ({"idea__recipe__optimizer": "optax.lion"}, "same way, but with the optimiser optax.lion."),
        (
            {"idea__recipe__clip": None, "idea__recipe__augment": "mixup"},
            "no clipping and augmentation (mixup)",
        ),
        ({"baseline__recipe__aux_loss": "l1"}, "but with no auxiliary loss."),
        ({"changes": ["schedule"]}, "its own variant or settings of the schedule"),
        ({"idea__grid__lr_fixed": True, "idea__sweep": []}, "a fixed rate needed fewer trials"),
        ({"controls": {"not_run": {"matched_flops": "why"}}}, "the idea's FLOPs could not be run"),
        (
            {"provenance__device": {"platform": "gpu", "kind": "H100", "count": 8, "hosts": 2}},
            "8 × H100 of 2 hosts",
        ),
    ],
)
def test_what_is_unusual_is_said_only_where_it_is_so(changes, fact):
    assert fact in said(edited(a_win(), **changes))
    assert fact not in said(a_win())


def test_an_arm_that_matches_two_costs_is_one_control():
    wide = a_win().to_dict()["ablation"] | {"name": "wide"}
    text = said(edited(a_win(), ablation=None, matched={"params": wide, "flops": wide}))
    assert (
        "As a control, we tuned and tested the baseline resized towards the idea's parameters and FLOPs."
        in text
    )


@pytest.mark.parametrize(("cost", "words"), [("steps", "steps"), ("flops", "FLOPs"), ("time", "time")])
def test_a_race_is_not_said_to_compare_test_scores(cost, words):
    text = said(edited(a_race(), judge__cost=cost))
    assert not missing(
        text, f"the training {words} needed to reach a validation MSE", "those that set the target"
    )
    assert "their test" not in text


def test_of_a_program_it_claims_no_training_hardware_or_libraries():
    def train(seed, lr):
        return {"loss": np.log(lr) ** 2 + seed}

    report = bench.run_external(train, lambda seed, lr: train(0, lr), select="loss", seeds=2)
    runs = sum(report.to_dict()[arm]["runs"]["count"] for arm in ("idea", "baseline"))
    text = said(report)
    assert not missing(
        text, f"{runs} training runs", "optimistic", "no effect on the scores of the baseline."
    )
    assert not re.search("AdamW|epoch|CPU|JAX|weights|task", text)


def test_an_invalid_run_claims_no_tuning_and_no_test():
    text = said(KINDS["invalid"]())
    assert "reads the future" in text
    assert not re.search("trial|sign-flip|seed|training runs", text)


def test_old_reports_are_credited_only_with_what_they_hold():
    for path in [SAMPLES / "report-1", *(SHARED / "reports").glob("*.txt")]:
        text = said(bench.load(path))
        assert not missing(text, "8 paired seeds", "on test data")
        assert not re.search("sign-flip|epoch|validation|CPU|pairedbench|control|interval", text)
    confirmed = said(bench.load(SAMPLES / "confirmation-1/confirmation-1/curved/toy"))
    assert not missing(confirmed, "12 training runs, besides those of the screen", "pairedbench 0.1.0")
    assert "AdamW" not in confirmed  # that release kept no recipe


def test_of_several_runs_it_says_once_what_they_share_and_names_where_they_differ():
    other = edited(with_scores([1.0, 2, 3], [0.5, 1, 2]), track="other", protocol__epochs=3)
    text = said(fresh(a_win()), fresh(other, 30), correction="Corrected for both.")
    assert not missing(
        text,
        *("on the tasks toy and other.", "On toy, both arms ran on 8", "On other, both arms ran on 3"),
        *("On other, a model trained for 3 epochs", "Corrected for both.", "took 3 min"),
    )
    assert (text.count("AdamW"), text.count("sign-flip"), text.count("Holm")) == (1, 1, 0)
    many = [edited(a_win(), idea__name=f"idea{at}", protocol__epochs=1 + at // 6) for at in range(7)]
    assert not missing(said(*many), "7 ideas", "In 6 of 7 experiments, a model", "For idea6, a model")


def test_the_saved_markdown_has_it_in_place_of_the_facts_that_it_repeats(tmp_path):
    text = (a_win().save(tmp_path) / "README.md").read_text(encoding="utf-8")
    assert "## Method and limits\n\nWe compared the idea curved" in text
    assert [text.count(fact) for fact in ("10 tuning trials", "12 epochs", jax.__version__)] == [1, 1, 1]


def test_the_page_still_says_how_to_read_a_cost_at_another_batch_size_and_shows_both_recipes():
    text = edited(a_win(), idea__recipe__batch_size=4, changes=["batch_size"])._repr_markdown_()
    assert not missing(text, "Its cost is given for 16 examples.", "| batch_size | 16 | 4 |")
    assert "| recipe |" not in a_win()._repr_markdown_()


def test_a_name_stays_text_in_markdown_and_a_wrong_style_is_refused():
    rendered = MarkdownIt().render(named(f"{HOSTILE} *a* `b`").to_methods())
    assert re.findall("<.*?>", rendered) == ["<p>", "</p>"]
    assert f"the idea idea {HOSTILE} *a* `b` with" in html.unescape(rendered)
    with pytest.raises(bench.InputError, match="latex, markdown"):
        a_win().to_methods("word")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_fragment_compiles_without_a_package_and_a_name_stays_text(tmp_path):
    fragment = named(r"\input{x} 50% & #1 $a_b^~ β中").to_methods("latex")
    assert r"idea \textbackslash{}input\{x\} 50\% \& \#1 \$a\_b" in fragment
    (tmp_path / "methods.tex").write_text(fragment)
    (tmp_path / "a.tex").write_text(r"\documentclass{article}\begin{document}\input{methods}\end{document}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout[-2000:]
    assert "We compared" not in a_win().to_table("latex")
