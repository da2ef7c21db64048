"""One module for each named command, with a `main(argv)` that returns the exit status."""

import argparse


def parser_for(
    command: str, description: str, epilog: str = "", *, json: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m bench {command}",
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON alone")
    return parser
