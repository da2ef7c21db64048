"""Small files whose values tell which row they came from."""

import jax
import numpy as np

from bench.tracks.series import track

SPLITS = ("train", "validation", "test")


def write(folder, header, rows, name="data.csv"):
    path = folder / name
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n", encoding="utf-8")
    return path


def counting(folder, times, header="time", **options):
    """A track on a file whose target is 0, 1, 2 and so on."""
    return track(write(folder, f"{header},y", [(time, at) for at, time in enumerate(times)]), "y", **options)


def whole(task, split):
    """Every example of a split."""

    def make(source):
        return task.batch(source, task.generate(jax.random.key(0), split, task.data["examples"][split]))

    return jax.device_get(jax.jit(make)(task.source))


def windows(task, split):
    """The target's values in each example, inputs and predictions together."""
    batch = whole(task, split)
    return np.concatenate([batch.x[..., 0], batch.y], axis=1)


def codes(task):
    return [warning.code for warning in task.notices]
