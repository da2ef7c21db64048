"""How the `table` track's time and memory grow with the rows of its file: python studies/table_size.py"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv

import bench
from bench.tracks.table import track


def write(path: Path, rows: int) -> None:
    """An id, a date, four numbers of which one has gaps, two categories and a label."""
    random = np.random.default_rng(0)
    a, b, c, d = random.normal(size=(4, rows)).round(4)
    columns = {
        "id": np.arange(rows),
        "day": np.datetime64("2020-01-01") + random.integers(0, 1500, rows),
        **{"a": a, "b": b, "c": c, "d": pyarrow.array(d, mask=d > 2)},
        "town": random.choice([f"town {number}" for number in range(300)], rows),
        "plan": random.choice(["basic", "plus", "pro"], rows),
        "left": np.where(a + random.normal(size=rows) > 1, "yes", "no"),
    }
    pyarrow.csv.write_csv(pyarrow.table(columns), path)


def peak() -> float:
    """In MB, of this process alone."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def load(path: Path) -> None:
    start, before = time.process_time(), peak()
    rows = track(path, "left").data["rows"]
    print(f"{time.process_time() - start:5.1f} s of CPU time, {peak() - before:5.0f} MB more: {rows:,} rows")


def run(path: Path) -> None:
    """A whole experiment with the default budget, on two small models."""
    start = time.process_time()
    table = track(path, "left", ignore="town")
    rows = table.data["rows"]
    bench.run("linear", table, baseline={"width": 16}, match="none", cache=False, progress=False)
    print(
        f"{time.process_time() - start:5.1f} s of CPU time, {peak():5.0f} MB in all: a run on {rows:,} rows"
    )


def apart(function, *arguments) -> None:
    """In a process of its own, so that each has its own peak."""
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for measure, rows in ((load, 100_000), (load, 1_000_000), (run, 20_000), (run, 200_000)):
            apart(write, path, rows)
            apart(measure, path)
