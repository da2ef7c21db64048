import math
import tracemalloc

import pytest

from bench.training.external.figures import FigureReader

BAR = "\r100%|██████████| 10/10 [00:01<00:00, 9.1it/s, val_loss=0.9]"


def read(text, name="val_loss", piece=1 << 16):
    reader, content = FigureReader([name]), text if isinstance(text, bytes) else text.encode()
    for at in range(0, len(content), piece):
        reader.feed(content[at : at + piece])
    return reader.figures().get(name)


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
        b"\xff\xfe\x00 val_loss: 0.5\n",
    ],
)
def test_a_figure_is_read_as_programs_print_it(text, piece):
    assert read(text, piece=piece) == 0.5


@pytest.mark.parametrize(
    "value", ["0,5", "1.2M", "3/10", "12:30", "[0.5, 0.6]", "tensor([0.5, 0.6])", "1.2.3"]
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


@pytest.mark.parametrize("flood", [b"x" * (1 << 16), b"step=1 loss=0.25\n" * 4000], ids=["one line", "lines"])
def test_a_flood_of_output_takes_no_memory(flood):
    reader = FigureReader(["val_loss", "loss"])
    reader.feed(b"val_loss: 0.5\n")
    tracemalloc.start()
    for _ in range(500):
        reader.feed(flood)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6
    assert reader.figures()["val_loss"] == 0.5
