"""The `oryxnb` command."""

import typer

from oryxnb._cli import loading
from oryxnb._cli.checks import check, fixtures
from oryxnb._cli.demo import demo
from oryxnb._cli.exits import exit_codes
from oryxnb._cli.mcp_command import mcp
from oryxnb._cli.reading import failures, show
from oryxnb._cli.store import store
from oryxnb._cli.sweep_app import SweepBuilder, build_run_app
from oryxnb._core.errors import SetupError

app = typer.Typer(
    help="LLM evals: is it better, what will finding out cost, and which outputs changed?",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo)


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Run the Sweep or TaskEval in FILE[:NAME]."""
    flags = list(context.args)
    location = next((arg for arg in flags if arg.endswith(".py") or ".py:" in arg), None)
    if location is None and "--help" in flags:
        build_run_app(None, None)(args=["--help"], prog_name="oryxnb run FILE[:NAME]")
    with exit_codes():
        if location is None:
            message = "Name a Python file that defines a Sweep or a TaskEval: oryxnb run FILE.py[:NAME]"
            if any(".ipynb" in arg for arg in flags):
                message = f"Move the notebook's cells to a .py file, which keeps the stored calls. {message}"
            raise SetupError(message)
        subject, file = loading.load(location)
    flags.remove(location)
    build_run_app(SweepBuilder(subject), file)(args=flags, prog_name=f"oryxnb run {location}")


app.command()(failures)
app.command()(show)
app.command()(mcp)
app.command()(check)
app.command()(fixtures)
app.command()(store)


def main() -> None:
    app(prog_name="oryxnb")
