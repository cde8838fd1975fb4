"""`oryxnb store`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from oryxnb._cli.exits import DONE, UNDECIDED, exit_codes, leave
from oryxnb._core.errors import SetupError
from oryxnb._core.project import project_root
from oryxnb._store import kinds, records, transfer
from oryxnb._store.inventory import Inventory
from oryxnb._store.leases import sole_use
from oryxnb._store.repair import repair as repair_store
from oryxnb._store.writer import write
from oryxnb._ui.numbers import count
from oryxnb._ui.tables import Table
from oryxnb._ui.terminal import ask, attended, say


def store(
    folder: Annotated[Path | None, typer.Option("--store", help="By default the project's.")] = None,
    prune: Annotated[str | None, typer.Option(metavar="SWEEP", help="Remove what only this sweep needs.")] = None,
    export: Annotated[
        tuple[str, Path] | None, typer.Option(metavar="SWEEP FILE", help="Write a sweep's records to a file.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--import", metavar="FILE", help="Add the records in a file that --export wrote.")
    ] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Save what can be read of a damaged store.")] = False,
    keep: Annotated[
        int, typer.Option(min=0, help="With --prune or --export: keep its latest N versions, and its current arms.")
    ] = 0,
    yes: Annotated[bool, typer.Option("--yes", help="Prune without asking.")] = False,
) -> None:
    """Show what the store holds, by sweep. Nothing is removed unless you ask, and labels never are."""
    with exit_codes():
        if sum((prune is not None, export is not None, source is not None, repair)) > 1:
            raise SetupError("Give one of --prune, --export, --import and --repair at a time.")
        folder = records.store_folder(folder, project_root())
        try:
            if prune is not None:
                _prune(folder, prune, keep, yes)
            elif export is not None:
                _export(folder, *export, keep)
            elif source is not None:
                _import(folder, source)
            elif repair:
                _repair(folder)
            else:
                _list(folder)
        except KeyboardInterrupt:
            leave(UNDECIDED, "Interrupted. Run the same command again.")


def _tell(*sentences: str) -> None:
    say(" ".join(filter(None, sentences)), to=sys.stdout)


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _counts(counts: dict[str, int]) -> str:
    return _joined([count(number, noun) for noun, number in counts.items() if number]) or "no calls"


def _privacy(moved: transfer.Transfer) -> str:
    return f"The file holds {_joined(moved.texts)}, so share it only with those who may read them." * bool(moved.texts)


def _list(folder: Path) -> None:
    with records.reading(folder) as reader:
        inventory, rows = Inventory(reader), []
        for name, holding in inventory.holdings.items():
            used = inventory.keys_of(holding)
            counts = kinds.counted(used)
            figures = counts["run"], counts["call"], counts["score"] + counts["judgement"]
            rows.append([name, *(f"{figure:,}" for figure in figures), _size(inventory.size(used))])
    table = Table(title=str(folder), header=["sweep", "runs", "calls", "scores", "size"], rows=rows)
    _tell(str(table) if rows else f"Nothing is stored at {folder}.")


def _prunable(folder: Path, name: str, keep: int) -> dict[str, int]:
    with records.reading(folder) as reader:
        inventory = Inventory(reader)
        return {key: inventory.sizes[key] for key in inventory.prunable(inventory.holding(name), keep)}


def _prune(folder: Path, name: str, keep: int, yes: bool) -> None:
    doomed = _prunable(folder, name, keep)
    what = f"{count(kinds.counted(doomed)['call'], 'call')} of {name} ({_size(sum(doomed.values()))})"
    with sole_use(folder, "pruned"):
        pass  # Refuse before asking, and keep no run waiting on the answer.
    if not yes and not attended():
        leave(UNDECIDED, f"Nobody is here to approve removing {what}. Pass --yes.")
    if not yes and ask(f"Remove {what}? Running them again would be billed. [y]es, [n]o:", "yn") == "n":
        leave(DONE, "Nothing was removed.")
    with sole_use(folder, "pruned"):
        if _prunable(folder, name, keep).keys() != doomed.keys():
            leave(UNDECIDED, "A run has changed the store meanwhile, so nothing was removed. Run the command again.")
        write(folder, [(key, None) for key in doomed])
    _tell(f"Removed {what}.")


def _export(folder: Path, name: str, path: Path, keep: int) -> None:
    with records.reading(folder) as reader:
        moved = transfer.export_sweep(reader, name, path, keep)
    left_out = f"It leaves out {count(moved.damaged, 'damaged record')}." if moved.damaged else ""
    _tell(f"Exported {_counts(moved.counts)} of {name} to {path}.", left_out, _privacy(moved))


def _import(folder: Path, path: Path) -> None:
    moved = transfer.import_sweep(folder, path)
    added = moved.added or {}
    known = {noun: number - added[noun] for noun, number in moved.counts.items()}
    _tell(
        f"Imported {_counts(added)} of {moved.sweep}." if any(added.values()) else f"Nothing of {moved.sweep} is new.",
        f"The store already had {_counts(known)}." if any(known.values()) else "",
        f"It has its own answer to {count(moved.answered_here, 'imported call')}, and the newer answer counts."
        if moved.answered_here
        else "",
        _privacy(moved),
    )


def _repair(folder: Path) -> None:
    if (done := repair_store(folder)) is None:
        _tell(f"The store at {folder} is sound. Nothing was changed.")
        return
    lost = f"Lost: at least {_counts(done.lost)}." if any(done.lost.values()) else "No call is known to be lost."
    _tell(
        f"Saved {_counts(done.saved)}.",
        lost,
        "A sweep's bill shows what is due again.",
        f"The damaged file is kept as {done.damaged_file}.",
    )
