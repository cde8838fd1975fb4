"""The history of runs. A run holds only references to its call and score records, which never change."""

import datetime as dt
import os
from pathlib import Path
from typing import Any

from oryxnb._errors import StoreError, did_you_mean
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.writer import write


def new_run_id() -> str:
    return f"{dt.datetime.now():%y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def listed(reader: Reader, sweep: str | None) -> list[dict[str, Any]]:
    """The runs of one sweep, or of all, oldest first."""
    prefix = f"{keys.RUN}/" if sweep is None else keys.under(keys.RUN, keys.digest(sweep))
    return sorted((record.body for record in records.read(reader, prefix)), key=lambda run: run["time"])


def add(folder: Path, run: dict[str, Any], rows: dict[str, Any]) -> None:
    """Store a run's entry in the list, and apart from it what it takes to open the run."""
    sweep = keys.digest(run["name"])
    write(
        folder,
        [
            records.pack(keys.under(kind, sweep, run["run_id"]), body)
            for kind, body in ((keys.RUN, run), (keys.ROWS, rows))
        ],
    )


def rows_of(reader: Reader, run_id: str) -> dict[str, Any]:
    runs = {run["run_id"]: run for run in listed(reader, None)}
    if run_id not in runs:
        hint = did_you_mean(str(run_id), runs)
        raise StoreError(f"The store at {reader.folder} has no run {run_id!r}; history() lists them.{hint}")
    if (rows := records.read_one(reader, keys.under(keys.ROWS, keys.digest(runs[run_id]["name"]), run_id))) is None:
        raise StoreError(
            f"The record of run {run_id} is damaged. Run the sweep again to record it from its stored calls."
        )
    return rows
