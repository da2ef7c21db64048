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


def add_direction(parser: argparse.ArgumentParser, of: str, option: str = "") -> None:
    """Adds the two flags that set `OPTIONhigher_is_better`, which is None without either."""
    either = parser.add_mutually_exclusive_group()
    for word, is_higher in (("higher", True), ("lower", False)):
        either.add_argument(
            f"--{option.replace('_', '-')}{word}-is-better",
            dest=f"{option}higher_is_better",
            action="store_const",
            const=is_higher,
            help=f"{word} values of {of} are better; needed unless its name shows the direction",
        )
