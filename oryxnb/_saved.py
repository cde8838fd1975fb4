"""A result's settings as JSON, and a whole result as one parquet file. No code is ever stored."""

import dataclasses
import json
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from oryxnb._analysis.metric import MetricSpec, evaluate
from oryxnb._analysis.settings import Change, Settings
from oryxnb._errors import ColumnError, SetupError, StoreError
from oryxnb._facts import RunFacts
from oryxnb._metric import Metric
from oryxnb._store import codec
from oryxnb._table import column

FORMAT = 1
_KEY = b"oryxnb"


def portable(df: pd.DataFrame, settings: Settings) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """The settings as JSON, and the columns that stand in for their functions."""
    columns: dict[str, list[Any]] = {}

    def source(metric: MetricSpec, role: str) -> str | None:
        given: Any = getattr(metric, role)
        if not callable(given):
            return str(given) if given else None
        name = f"{metric.label} ({role})"
        try:
            series = evaluate(given, df, metric.label)
            columns[name] = [None if gap else v for v, gap in zip(series.tolist(), series.isna().tolist(), strict=True)]
        except ColumnError:  # Its evaluator crashed, so it is not measured now and will not be later.
            columns[name] = [None] * len(df)
        return name

    def described(metric: MetricSpec | None) -> dict[str, Any] | None:
        if metric is None:
            return None
        fields = {field.name: getattr(metric, field.name) for field in dataclasses.fields(MetricSpec)}
        return (
            fields
            | {role: source(metric, role) for role in ("column", "where")}
            | {"coverage": described(metric.coverage)}
            | ({"human": metric.criterion} if callable(metric.column) and metric.criterion in df else {})
        )

    return columns, {
        "metric": described(settings.metric),
        "guardrails": [described(metric) for metric in settings.guardrails],
        "slices": list(settings.slices),
        "baseline": settings.baseline,
        "pairs": settings.pairs,
        "reference": settings.reference,
        "name": settings.name,
        "facts": dataclasses.asdict(settings.facts),
        "changes": [dataclasses.asdict(change) for change in settings.changes],
    }


def restored(data: dict[str, Any]) -> Settings:
    """The settings that `portable` was given."""

    def metric(fields: dict[str, Any]) -> Metric:
        fields = fields | {"coverage": fields["coverage"] and metric(fields["coverage"])}
        return Metric(**fields)

    return Settings(
        metric=data["metric"] and metric(data["metric"]),
        guardrails=tuple(map(metric, data["guardrails"])),
        slices=tuple(data["slices"]),
        baseline=data["baseline"],
        pairs=tuple(map(tuple, data["pairs"])),
        reference=data["reference"],
        name=data["name"],
        facts=TypeAdapter(RunFacts).validate_python(data["facts"]),
        changes=TypeAdapter(tuple[Change, ...]).validate_python(data["changes"]),
    )


def with_columns(df: pd.DataFrame, columns: dict[str, list[Any]]) -> pd.DataFrame:
    return df.assign(**{name: column(values).set_axis(df.index) for name, values in columns.items()})


def _plain_text(values: list[Any]) -> bool:
    try:
        "".join(value for value in values if value is not None).encode()
    except (TypeError, UnicodeEncodeError):
        return False
    return True


def save(df: pd.DataFrame, settings: Settings, path: Path) -> None:
    if path.suffix.lower() in (".csv", ".json", ".md", ".html", ".xlsx"):
        raise SetupError(
            f"save() writes parquet, so name a .parquet file, not {path.name!r}. Or use to_csv() or report()."
        )
    data = as_bytes(df, settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def as_bytes(df: pd.DataFrame, settings: Settings) -> bytes:
    """Columns that parquet would change or refuse, such as mixed or nested ones, are kept as tagged JSON."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    extra, described = portable(df, settings)
    df = with_columns(df, extra).reset_index(drop=True).rename(columns=str)
    objects = [str(name) for name, series in df.items() if series.dtype == object]
    tagged = [name for name in objects if not _plain_text(df[name].tolist())]
    for name in tagged:
        try:
            df[name] = column([codec.dumps(value).decode() for value in df[name].tolist()])
        except codec.Unstorable as error:
            raise SetupError(f"The column {name!r} holds {error}, which cannot be saved. Drop or convert it.") from None
    table = pa.Table.from_pandas(df, preserve_index=False)
    ours = json.dumps({"format": FORMAT, "settings": described, "objects": objects, "tagged": tagged})
    pq.write_table(table.replace_schema_metadata({**table.schema.metadata, _KEY: ours}), file := BytesIO())
    return file.getvalue()


def load(source: Path | bytes) -> tuple[pd.DataFrame, Settings]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = source if isinstance(source, Path) else "the block"
    try:
        table = pq.ParquetFile(source if isinstance(source, Path) else pa.BufferReader(source)).read()
    except (OSError, pa.ArrowException) as error:
        raise StoreError(f"Could not read {path} as a saved result: {error}") from None
    if _KEY not in (table.schema.metadata or {}):
        raise StoreError(f"{path} was not written by save(). Use EvalResult(pandas.read_parquet(path), metric=...).")
    ours = json.loads(table.schema.metadata[_KEY])
    if ours["format"] > FORMAT:
        raise StoreError(f"{path} was saved by a newer oryxnb. Upgrade to open it.")
    df = table.to_pandas()
    for name in ours["objects"]:
        values = table[name].to_pylist()
        df[name] = pd.Series(list(map(codec.loads, values)) if name in ours["tagged"] else values, dtype=object)
    return df, restored(ours["settings"])
