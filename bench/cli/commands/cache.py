"""`python -m bench cache`: shows or clears the stored runs and the compiled code."""

import argparse

from bench.cli.output import show
from bench.core.text import counted, readable_size
from bench.report.document.blocks import Document, Paragraph, Table
from bench.training.cache import COMPILED, RESULTS, cache_folder, clear, totals
from bench.training.store import stored_models


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench cache",
        description="Shows or clears the stored runs and compiled programs. Clearing them loses no report. "
        "BENCH_CACHE_DIR sets their folder.",
    )
    parser.add_argument(
        "action", nargs="?", choices=("show", "clear"), default="show", help="what to do (default: show)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    given = parser.parse_args(argv)
    folder = cache_folder()
    if given.action == "clear":
        freed = clear()
        document = Document("", [Paragraph(f"Removed {readable_size(freed)} from {folder}.")])
        show(document, {"folder": str(folder), "removed_bytes": freed}, given.json)
        return 0
    models, damaged = stored_models()
    (programs, code_bytes), (runs, run_bytes) = totals(COMPILED), totals(RESULTS)
    content = {
        "folder": str(folder),
        "compiled": {"entries": programs, "bytes": code_bytes},
        "results": {"entries": runs, "bytes": run_bytes, "damaged": damaged},
        "lanes": list(map(vars, models)),
    }
    held = (
        f"{folder} holds {counted(runs, 'run')} ({readable_size(run_bytes)}) and "
        f"{counted(programs, 'compiled program')} ({readable_size(code_bytes)})."
    )
    rows = [[m.track, m.model, str(m.finished), str(m.checkpoints), readable_size(m.bytes)] for m in models]
    lost = f"Damaged, or of another release: {damaged}. They are trained again if needed." * bool(damaged)
    table = Table([["track", "model", "finished", "checkpoints", "size"], *rows])
    show(Document("", [Paragraph(held), table, Paragraph(lost)]), content, given.json)
    return 0
