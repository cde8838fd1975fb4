"""The `oryxnb` command."""

import typer

from oryxnb._cli.checks import check, fixtures

app = typer.Typer(
    help="LLM evals: is it better, what will finding out cost, and which outputs changed?",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(check)
app.command()(fixtures)


def main() -> None:
    app(prog_name="oryxnb")
