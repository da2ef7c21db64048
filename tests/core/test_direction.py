"""A metric's direction comes from the user or from a name that leaves no doubt, and is never assumed."""

import json

import pandas as pd
import pytest

import bench
from bench.cli.commands.compare import main
from bench.core.direction import direction_of, higher_is_better
from bench.data.metrics import MSE, mean_of, squared_error

BOTH_FLAGS = "--higher-is-better or --lower-is-better"
NAMES = {
    False: "loss,val_loss,valLoss,Dev Loss,Loss/train,top1_error,top-5-err,error_rate,valMSE,RMSELoss,"
    "val_bpb,log loss,dice_loss,mean_squared_error,l2_error,test.ppl,WER (%)",
    True: "accuracy,test/acc,Top1Acc,acc@5,f1_score,valF1,roc_auc,R2,mIoU,val_mIoU,episode_return,psnr,bleu4",
    None: ",score,top1,mAP,dice,neg_loss,negLoss,-loss,val_-loss,−loss,1-acc,val_1-acc,1/loss,100 - accuracy,"
    "one_minus_acc,loss_improvement,accuracy_drop,error_reduction,Δloss,delta_loss,acc_loss,reward_loss,"
    "train_loss-val_loss,loss_std,standard error,mse_score,steps_to_accuracy,attack_success_rate,"
    "best_acc_epoch,step_per_success,lossless,inaccuracy,return_code,负loss",
}


@pytest.mark.parametrize("expected", NAMES)
def test_what_a_name_says(expected):
    names = NAMES[expected].split(",")
    assert {name: direction_of(name) for name in names} == dict.fromkeys(names, expected)


@pytest.mark.parametrize("given", [False, True])
def test_a_flag_settles_a_doubt_and_never_overrules_a_name(given):
    agrees, contradicts = ("acc", "loss") if given else ("loss", "acc")
    assert {higher_is_better(name, given) for name in (None, "top1", agrees)} == {given}
    assert higher_is_better(agrees, None) is given
    with pytest.raises(bench.InputError, match="opposite"):
        higher_is_better(contradicts, given)


def test_a_metric_has_no_default_direction():
    makers = [
        lambda name, **given: bench.Metric(name, MSE.tally, MSE.finish, **given),
        lambda name, **given: bench.Metric.from_function(max, name=name, **given),
        lambda name, **given: mean_of(name, squared_error, **given),
    ]
    for make in makers:
        assert [make(name).higher_is_better for name in ("accuracy", "error")] == [True, False]
        assert make("overlap", higher_is_better=True).higher_is_better
        for name, given in (("overlap", None), ("accuracy", False), ("overlap", "no")):
            with pytest.raises(bench.InputError, match="higher_is_better"):
                make(name, higher_is_better=given)


HIGH = [0.81, 0.84, 0.82, 0.86, 0.83, 0.85, 0.87, 0.88]
LOW = [score - 0.2 for score in HIGH]  # the idea's


def test_only_a_name_that_two_series_share_is_a_metric_s():
    def compared(*names, **given):
        return bench.compare(*map(lambda v, name: pd.Series(v, name=name), (HIGH, LOW), names), **given)

    assert [compared(name, name).practical_verdict for name in ("acc", "loss")] == ["harms", "helps"]
    assert compared("mse", "mae", higher_is_better=True).practical_verdict == "harms"
    for unnamed in (lambda: compared("mse", "mae"), lambda: bench.compare(HIGH, LOW)):
        with pytest.raises(bench.InputError, match=BOTH_FLAGS):
            unnamed()


@pytest.fixture
def verdicts(tmp_path, capsys):
    """Of a long table with a task for each label, in each of which the idea's scores are the lower."""

    def verdicts(score, *flags, header="task", labels=("only",)):
        rows = [
            f"{label},{arm},{seed},{value}"
            for label in labels
            for arm, values in (("a", HIGH), ("b", LOW))
            for seed, value in enumerate(values)
        ]
        (path := tmp_path / "runs.csv").write_text("\n".join([f"{header},arm,seed,{score}", *rows]))
        main(
            [str(path), "--arm", "arm", "--score", score, "--baseline", "a", "--idea", "b", "--json", *flags]
        )
        result = json.loads(capsys.readouterr().out)
        return [each["practical_verdict"] for each in result.get("tasks", {"": result}).values()]

    return verdicts


def test_a_table_s_direction(verdicts):
    assert verdicts("accuracy") + verdicts("val_loss") == ["harms", "helps"]
    assert verdicts("top1", "--higher-is-better") + verdicts("top1", "--lower-is-better") == [
        "harms",
        "helps",
    ]
    assert verdicts("value", header="metric", labels=["accuracy"]) == ["harms"]
    with pytest.raises(bench.InputError, match=BOTH_FLAGS):
        verdicts("top1")
    with pytest.raises(bench.InputError, match="opposite"):
        verdicts("accuracy", "--lower-is-better")


def test_a_wide_table_s_headers_are_arms_and_no_metrics(tmp_path):
    (path := tmp_path / "wide.csv").write_text("mse,mae\n0.9,0.7\n0.8,0.6\n")
    arguments = [str(path), "--baseline", "mse", "--idea", "mae"]
    with pytest.raises(bench.InputError, match=BOTH_FLAGS):
        main(arguments)
    assert main([*arguments, "--higher-is-better"]) == 0


def test_each_task_has_the_direction_of_its_own_metric(verdicts):
    both = {"header": "task,metric", "labels": ["Cifar,accuracy", "PTB,perplexity"]}
    assert verdicts("value", "--task", "task", **both) == ["harms", "helps"]
    assert verdicts("value", "--task", "metric", **both) == ["harms", "helps"]
    by_loss = {"header": "trained_on", "labels": ["mse", "mae"]}
    assert verdicts("accuracy", "--task", "trained_on", **by_loss) == ["harms", "harms"]


@pytest.mark.parametrize(
    ("score", "header", "labels"),
    [
        ("value", "task,metric", ["x,accuracy", "y,perplexity"]),
        ("value", "task,metric", ["x,accuracy", "y,chamfer"]),
        ("value", "task,kind", ["x,accuracy", "y,perplexity"]),
        ("value", "task", ["cifar", "ptb_perplexity"]),
        ("accuracy", "task,metric", ["x,accuracy", "y,perplexity"]),
    ],
)
def test_one_flag_does_not_cover_tasks_with_different_metrics(verdicts, score, header, labels):
    with pytest.raises(bench.InputError, match=r"perplexity|chamfer"):
        verdicts(score, "--task", "task", "--higher-is-better", header=header, labels=labels)


def test_rows_of_different_metrics_are_not_pooled(verdicts):
    with pytest.raises(bench.InputError, match="--task metric"):
        verdicts("value", "--unpaired", "--lower-is-better", header="metric", labels=["loss", "acc"])
