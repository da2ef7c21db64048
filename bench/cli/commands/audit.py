"""`python -m bench audit REPORT`: checks a saved report against its own per-seed values."""

from bench.cli.commands import parser_for
from bench.cli.output import print_result
from bench.workflows.audit.audit import audit


def main(argv: list[str]) -> int:
    parser = parser_for(
        "audit", "Recomputes a report from its per-seed values, and names what is wrong or unsupported."
    )
    parser.add_argument("report", metavar="REPORT", help="a run's folder, or a report file of version 1 or 2")
    given = parser.parse_args(argv)
    result = audit(given.report)
    print_result(result, given.json)
    return 0
