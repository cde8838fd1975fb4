"""`oryxnb check` and `oryxnb fixtures`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from oryxnb._cli.exits import exit_codes
from oryxnb._core.errors import SetupError
from oryxnb._ui.terminal import say
from oryxnb.checks import Check, CheckResult, FixtureReport, Severity, load_fixtures, run_all
from oryxnb.checks._evaluate import ResultBuilder
from oryxnb.checks._files import VERSION, load_checks, read_stream, read_text
from oryxnb.checks._paths import UnreadableValue, parse_json
from oryxnb.checks._values import Regex, ValidJson


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


FailOnOption = Annotated[Severity, typer.Option(case_sensitive=False, help="The lowest severity that fails.")]
FormatOption = Annotated[CheckFormat, typer.Option("--format", case_sensitive=False, help="How to print the result.")]


def check(
    checks: Annotated[Path, typer.Option(metavar="FILE", help="A JSON file with a list of checks.")],
    output: Annotated[
        Path | None, typer.Argument(metavar="[OUTPUT]", help="The file to check; by default standard input.")
    ] = None,
    fail_on: FailOnOption = Severity.ERROR,
    output_format: FormatOption = CheckFormat.TEXT,
) -> None:
    """Check one output, which is JSON or plain text.

    Exits with 0 if it passed, 1 if it failed, and 2 for bad usage or input.
    """
    with exit_codes():
        loaded = load_checks(checks)
        text = _read_output(output).removesuffix("\n")
    try:
        value = parse_json(text)
    except UnreadableValue:
        value = text
    builder = ResultBuilder(fail_on)
    for loaded_check in loaded:
        builder.run(loaded_check, text if _wants_text(loaded_check, value) else value)
    _print_and_exit(builder.result(), output_format)


def fixtures(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="JSON fixture files, or folders of them.")],
    fail_on: FailOnOption = Severity.ERROR,
    output_format: FormatOption = CheckFormat.TEXT,
) -> None:
    """Run fixtures: outputs with checks and an expected outcome.

    Exits with 0 if all went as expected, 1 if any did not, and 2 for bad usage or input.
    """
    with exit_codes():
        loaded = [fixture for path in paths for fixture in load_fixtures(path)]
    _print_and_exit(run_all(loaded, fail_on=fail_on), output_format)


def _read_output(path: Path | None) -> str:
    if path is not None and str(path) != "-":
        return read_text(path)
    if path is None and sys.stdin.isatty():
        raise SetupError("There is no output to check. Name a file, or pipe the output in.")
    return read_stream(sys.stdin.buffer, "standard input")


def _wants_text(check: Check, value: Any) -> bool:
    """Whether a check applies to the unparsed text: `12345` is a number, and also matches `\\d+`."""
    if isinstance(check, Regex) and check.field is None:
        return not isinstance(value, str)
    return isinstance(check, ValidJson) and check.field is None


def _print_and_exit(outcome: CheckResult | FixtureReport, output_format: CheckFormat) -> NoReturn:
    if output_format is CheckFormat.JSON:
        say(json.dumps({"version": VERSION, **outcome.to_dict()}, indent=2), to=sys.stdout)
    else:
        say(str(outcome), to=sys.stdout)
    raise typer.Exit(0 if outcome.passed else 1)
