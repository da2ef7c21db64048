"""`python -m bench audit REPORT`: checks a saved report against its own per-seed values."""

import argparse

from bench.workflows.audit.audit import audit
from bench.workflows.compare.wording import printable


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench audit",
        description="Recomputes a report from its per-seed values, and names what is wrong or unsupported.",
        allow_abbrev=False,
    )
    parser.add_argument("report", metavar="REPORT", help="a run's folder, or a report of version 1 or 2")
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    given = parser.parse_args(argv)
    result = audit(given.report)
    print(printable(result, as_json=given.json))
    return 0
