"""The time and memory in which `series` loads or refuses a file, on Linux: python studies/loading.py"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

from bench.core.errors import InputError
from bench.data.tables.assembly import MAX_ROWS
from bench.tracks.series import track

SIZES = (100_000, 1_000_000)  # rows


def write_files(folder: Path, count: int) -> list[Path]:
    """A timestamp a minute and three columns of numbers, in each form."""
    moments = np.datetime64("2022-01-01T00:00:00") + 60 * np.arange(count)
    y, u, v = np.random.default_rng(0).normal(size=(3, count)).round(4)
    rows = list(zip(moments.astype(str).tolist(), y.tolist(), u.tolist(), v.tolist(), strict=True))
    iso = "".join(f"{t},{a},{b},{c}\n" for t, a, b, c in rows)
    local = "".join(f"{t[8:10]}/{t[5:7]}/{t[:4]} {t[11:]};{a};{b};{c}\n" for t, a, b, c in rows)
    (folder / "iso.csv").write_text("time,y,u,v\n" + iso)
    (folder / "day_first.csv").write_text("time;y;u;v\n" + local.replace(".", ","))
    pyarrow.parquet.write_table(
        pyarrow.table({"time": moments, "y": y, "u": u, "v": v}), folder / "table.parquet"
    )
    np.savez(folder / "arrays.npz", time=moments, y=y, u=u, v=v)
    return sorted(folder.iterdir())


def peak_megabytes() -> float:
    """Of this process alone. `getrusage` would count the peak of the process that started it."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def load(path: Path) -> str:
    start, before = time.process_time(), peak_megabytes()
    try:
        outcome = f"hash {(track(path, 'all').data or {})['hash']}"
    except InputError as error:
        outcome = str(error).removeprefix(f"{path} ")
    return f"{time.process_time() - start:5.2f} s of CPU time, {peak_megabytes() - before:4.0f} MB, {outcome}"


def load_afresh(path: Path) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(load, path).result()


if __name__ == "__main__":
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for path in write_files(Path(folder), count):
                print(f"{count:>10,} {path.name:14} {load_afresh(path)}")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "long.csv")).write_text("t,y\n" + "1234567,0.1234\n" * (MAX_ROWS + 1))
        print(f"{MAX_ROWS + 1:>10,} {path.name:14} {load_afresh(path)}")
