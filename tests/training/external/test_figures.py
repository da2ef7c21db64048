import math
import tracemalloc

import pytest

from bench import InputError
from bench.training.external.metrics import Metric, size_among
from bench.training.external.reading import Reader, Sought

BAR = "\r100%|██████████| 10/10 [00:01<00:00, 9.1it/s, val_loss=0.9]"


def series_of(text, name="val_loss", piece=1 << 16, **patterns):
    reader = Reader(Sought([Metric.parse(name)], patterns))
    content = text if isinstance(text, bytes) else text.encode()
    for at in range(0, len(content), piece):
        reader.feed(content[at : at + piece])
    return reader.finished().series


def value_in(series, name):
    whole = (metric := Metric.parse(name)).whole_name(series)
    return whole and metric.value(series[whole])


def read(text, name="val_loss", **options):
    return value_in(series_of(text, name, **options), name)


@pytest.mark.parametrize("piece", [1, 1 << 16])
@pytest.mark.parametrize(
    "text",
    [
        "val_loss: 0.5",
        "val_loss=5e-1\r\n",
        "val_loss = .5.\n",
        "val_loss: 0.9\nval_loss: 0.5\n",
        "epoch=3,val_loss=0.5,lr=0.1\n",
        "INFO:root:val_loss: 0.5 | best_val_loss: 0.1 | ema/val_loss: 0.2 | val_loss_std: 0.3\n",
        "\x1b[1;32mval_loss\x1b[0m: \x1b[31m0.5\x1b[0m\n",
        "val_loss: tensor(0.5000, device='cuda:0', grad_fn=<MseLossBackward0>)\n",
        "val_loss=tensor([0.5])\n",
        "{'val_loss': np.float64(0.5), 'epoch': 3}\n",
        '{"val_loss": 0.5, "note": "val_loss: 9", "old": {"val_loss": 8}}\n',
        'result {"val_loss": 0.5}\n',
        f"val_loss: 0.5\n{BAR}\n",
        f"{BAR}val_loss: 0.5\n",
        "val_loss=0.9\rval_loss=0.5\r",
        "val_loss: 0.5\nsaved the val_loss plot\nval_loss: information follows\n",
        "step 3: train_loss 0.7, val_loss 0.5\n",
        "| epoch 2 | val_loss  0.5 | 200/300 batches\n",
        "│ val_loss │ 0.5 │\n",
        "| rollout/ |   |\n|    val_loss | 0.5 |\n|    time | 3 |\n",
        "epoch  val_loss  time\n0      0.9       00:03\n1      0.5       00:03\n",
        "| epoch | val_loss |\n|---|---|\n| 1 | 0.5 |\n",
        "Name  Type  Params\nval_loss   =   0.5\n",
        "Done. Final val_loss: 0.5\n",
        "model=gelu val_loss=0.5 T=4\n",
        "val_loss: 0.5\nval_loss improved from 0.7 to 0.6\n",
        '{"val_loss": "0.5"}\n',
        "val_loss: 2/4 (50%)\n",
        b"\xff\xfe\x00 val_loss: 0.5\n",
    ],
)
def test_a_figure_is_read_as_programs_print_it(text, piece):
    assert read(text, piece=piece) == 0.5


@pytest.mark.parametrize(
    "value", ["0,5", "1.2ms", "0.5/0.6", "1/2/2026", "12:30", "[0.5, 0.6]", "tensor([0.5, 0.6])", "1.2.3"]
)
def test_what_is_not_one_number_is_not_guessed_at(value):
    assert read(f"val_loss: {value}\n") is None


@pytest.mark.parametrize(
    "text", ["val_loss: nan", "val_loss=tensor(-inf)", '{"val_loss": null}', '{"val_loss": NaN}']
)
def test_divergence_replaces_an_earlier_figure(text):
    assert not math.isfinite(read(f"val_loss: 0.5\n{text}\n"))


def test_names_and_numbers_of_other_shapes():
    assert read("train loss: 2, val loss: 0.5", "val loss") == 0.5
    assert read('{"val": {"loss": 0.5}, "test": {"loss": 1}}', "val.loss") == 0.5
    assert read("val/acc@1: 92.5%", "val/acc@1") == 92.5
    assert read("params: 1,234,567", "params") == 1234567


@pytest.mark.parametrize("text", ["val_loss  0.5  0.6", "│ val_loss │ 0.5 │ 0.6 │"])
def test_a_row_of_several_values_needs_a_header(text):
    assert read(text) is None
    assert read(f"metric  first  second\n{text}", "val_loss second") == 0.6


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Pass 3 | Fit Loss: nan Dev Loss: 2 Test Loss: 3", ["Fit Loss", "Dev Loss", "Test Loss"]),
        ("Train set: Loss: 1\nTest set: Accuracy: 3/4, Loss: 2", ["Train Loss", "Test Loss"]),
        ("[val] Loss=1\n[test] Loss=2", ["val Loss", "test Loss"]),
        ("split | Loss | n\nval | 1 | 5\ntest | 2 | 5", ["val Loss", "test Loss"]),
    ],
)
def test_a_name_that_ends_several_is_refused_with_all_of_them(text, names):
    with pytest.raises(InputError) as error:
        read(text, "Loss")
    assert all(repr(name) in str(error.value) for name in names)
    assert read(text, names[1]) == 2
    assert read(f"{text}\nLoss: 7", "Loss") == 7


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Total params: 990 K", 990_000),
        ("number of parameters: 10.65M", 10_650_000),
        ("1.1 M     Trainable params\n0         Non-trainable params\n9.9 M     Total params", 9_900_000),
        ("n_params=1.3B", 1_300_000_000),
        ("0.6   Total estimated model params size (MB)", None),
    ],
)
def test_a_size_is_read_with_its_unit(text, size):
    assert size_among(series_of(text)) == size


def test_a_prefix_takes_the_least_the_most_or_a_mean():
    text = "".join(f"loss: {value}\n" for value in [*range(300), 4, 2])
    rules = {
        "": 2,
        "min:": 0,
        "max:": 299,
        "mean2:": 3,
        "mean202:": (39_900 + 6) / 202,
        "mean999:": 44_856 / 302,
    }
    assert {rule: read(text, f"{rule}loss") for rule in rules} == rules
    assert read("loss: 3\nloss: nan", "min:loss") == 3
    assert math.isnan(read("loss: nan\nloss: 3", "mean2:loss"))


@pytest.mark.parametrize(
    ("values", "is_higher", "rule"),
    [
        ([3, 1, 1.2], False, "min:"),
        ([1, 3, 2], True, "max:"),
        ([3, 2, 1, 1.01], False, ""),
        ([1 / step for step in range(1, 13)], False, ""),
        ([50, 160, 90, 20, 140, 110, 30, 170, 60, 100, 180], True, "mean20:"),
    ],
)
def test_a_prefix_is_advised_where_the_last_value_misleads(values, is_higher, rule):
    series = series_of("".join(f"x: {value}\n" for value in values))["x"]
    assert Metric.parse("x").better_rule(series, is_higher) == rule
    assert Metric.parse("min:x").better_rule(series, is_higher) == ""


def test_a_pattern_alone_gives_its_name():
    text = "Accuracy: 9901/10000 (99%)\nacc: 3\ntrain acc: 4"
    assert read(text, "acc", acc=r"Accuracy: .* \((\d+)%") == 99
    assert read(text, "acc", acc=r"Nothing (\d+)") is None
    assert read(text, "Accuracy") == 0.9901


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '\ufeff{\n "val": {"loss": [0.9, 0.25, 0.5]},\n "note": "x"\n}'),
        ("a.jsonl", '{"val.loss": 0.25}\r\n{"other": 1}\n\n{"val.loss": 0.5}\n'),
        ("a.csv", "epoch,val.loss,other\n0,0.25,\n1,0.5,\n1,,7\n"),
        ("a.csv", "epoch;val.loss\r\n0;0,25\r\n1;0,5\r\n"),
        ("a.csv", "metric,value\nval.loss,0.25\nother,1\nval.loss,0.5\n"),
        ("a.csv", "model,val.loss\nmlp,0.25\nmlp,0.5\n"),
        ("a.txt", "val.loss: 0.25\nval.loss: 0.5"),
    ],
)
def test_a_file_gives_its_values_in_order(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    reader = Reader(Sought([]))
    reader.read_file(tmp_path / name)
    assert [value_in(reader.finished().series, rule + "val.loss") for rule in ("", "min:")] == [0.5, 0.25]


@pytest.mark.parametrize(
    "flood", [b"x" * (1 << 16), (b"other=0.25" + b" x" * 300 + b"\n") * 100], ids=["one line", "lines"]
)
def test_a_flood_of_output_takes_no_memory(flood, monkeypatch):
    monkeypatch.setattr("bench.training.external.reading.EAGER_BYTES", 1000)
    reader = Reader(Sought([Metric.parse("val_loss")]))
    tracemalloc.start()
    for _ in range(60):
        reader.feed(flood)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    reader.feed(b"\nval_loss: 0.5\n")
    assert peak < 3e6
    assert (value_in(reader.finished().series, "val_loss"), reader.tally.is_whole) == (0.5, False)
