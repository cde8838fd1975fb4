import sqlite3
from contextlib import closing
from pathlib import Path

from typer.testing import CliRunner

from oryxnb._cli.app import app


def store(*flags, code=0):
    """What `oryxnb store` prints with these flags."""
    ended = CliRunner().invoke(app, ["store", *map(str, flags)], catch_exceptions=False)
    assert ended.exit_code == code, ended.output
    return ended.output


def rows(folder=".oryxnb"):
    with closing(sqlite3.connect(Path(folder) / "cache.db")) as db:
        return dict(db.execute("SELECT key, value FROM Cache"))


def edit_store(*statements):
    with closing(sqlite3.connect(".oryxnb/cache.db")) as db, db:
        for statement in statements:
            db.execute(*statement)
