"""How long the `series` track takes to load a million rows: python studies/loading.py"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

from bench.tracks.series import track

ROWS = 1_000_000


def write_files(folder: Path) -> list[Path]:
    """A timestamp a minute and three columns of numbers, in each form."""
    moments = np.datetime64("2022-01-01T00:00:00") + 60 * np.arange(ROWS)
    y, u, v = np.random.default_rng(0).normal(size=(3, ROWS)).round(4)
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for path in write_files(Path(folder)):
            start = time.process_time()
            data = track(path, "y", inputs=["u", "v"]).data or {}
            print(f"{path.name:16} {time.process_time() - start:4.1f} s of CPU time, hash {data['hash']}")
