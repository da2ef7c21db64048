"""`python -m bench cache`: shows or clears the stored lanes and the compiled code."""

import argparse
import json

from bench.core.text import counted, plain, readable_size
from bench.report.render import terminal
from bench.training.cache import COMPILED, RESULTS, cache_folder, clear, totals
from bench.training.store import stored_models


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench cache",
        description="Shows what the cache holds. BENCH_CACHE_DIR moves it. Clearing it loses no report.",
    )
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    given = parser.parse_args(argv)
    folder = cache_folder()
    if given.action == "clear":
        freed = clear()
        words = f"Removed {readable_size(freed)} from {plain(folder)}."
        print(json.dumps({"folder": str(folder), "removed_bytes": freed}) if given.json else words)
        return 0
    held, damaged = stored_models()
    (programs, code_bytes), (lanes, lane_bytes) = totals(COMPILED), totals(RESULTS)
    if given.json:
        content = {
            "folder": str(folder),
            "compiled": {"entries": programs, "bytes": code_bytes},
            "results": {"entries": lanes, "bytes": lane_bytes, "damaged": damaged},
            "lanes": list(map(vars, held)),
        }
        print(json.dumps(content, indent=2))
        return 0
    print(
        f"{plain(folder)} holds {counted(lanes, 'lane')} ({readable_size(lane_bytes)}) and "
        f"{counted(programs, 'compiled program')} ({readable_size(code_bytes)})."
    )
    rows = [
        [
            plain(each.track),
            plain(each.model),
            str(each.finished),
            str(each.checkpoints),
            readable_size(each.bytes),
        ]
        for each in held
    ]
    if rows:
        print()
        terminal.display(terminal.table([["track", "model", "finished", "checkpoints", "size"], *rows]))
    if damaged:
        print(f"Damaged, or of another release: {damaged}. A run that needs one trains it again.")
    return 0
