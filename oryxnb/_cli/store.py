"""`oryxnb store`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from oryxnb._cli.exits import DONE, UNDECIDED, exit_codes, leave
from oryxnb._errors import SetupError, did_you_mean
from oryxnb._project import project_root
from oryxnb._render.numbers import count
from oryxnb._render.tables import Table
from oryxnb._render.terminal import ask, attended, say
from oryxnb._store import inventory, keys, records
from oryxnb._store.writer import write


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"


def store(
    folder: Annotated[Path | None, typer.Option("--store", help="By default the project's.")] = None,
    prune: Annotated[str | None, typer.Option(metavar="SWEEP", help="Remove what only this sweep needs.")] = None,
    keep: Annotated[int, typer.Option(min=0, help="With --prune: keep its latest N runs, and its current arms.")] = 0,
    yes: Annotated[bool, typer.Option("--yes", help="Prune without asking.")] = False,
) -> None:
    """Show what the store holds, by sweep. Nothing is removed unless you ask, and labels never are."""
    with exit_codes(), records.reading(records.store_folder(folder, project_root())) as reader:
        held = {holding.name: holding for holding in inventory.holdings(reader)}
        if prune is None:
            rows = [[h.name, f"{h.runs:,}", f"{h.calls:,}", f"{h.scores:,}", _size(h.size)] for h in held.values()]
            table = Table(title=str(reader.folder), header=["sweep", "runs", "calls", "scores", "size"], rows=rows)
            say(str(table) if rows else f"Nothing is stored at {reader.folder}.", to=sys.stdout)
            return
        if prune not in held:
            raise SetupError(f"The store holds no sweep called {prune!r}.{did_you_mean(prune, held)}")
        doomed = inventory.prunable(reader, held[prune], keep)
        calls = sum(key.startswith(f"{keys.CALL}/") for key, _ in doomed)
        what = f"{count(calls, 'call')} of {prune} ({_size(sum(size for _, size in doomed))})"
        if not yes and not attended():
            leave(UNDECIDED, f"Nobody is here to approve removing {what}. Pass --yes.")
        if not yes and ask(f"Remove {what}? Running them again would be billed. [y]es, [n]o:", "yn") == "n":
            leave(DONE, "Nothing was removed.")
        write(reader.folder, [(key, None) for key, _ in doomed])
        say(f"Removed {what}.", to=sys.stdout)
