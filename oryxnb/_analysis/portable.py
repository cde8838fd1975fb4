"""A result's settings as JSON, and a whole result as one parquet file. Nothing is pickled."""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oryxnb._analysis import cells
from oryxnb._analysis.metric import MetricSpec, evaluate
from oryxnb._analysis.settings import Change, Settings
from oryxnb._errors import SetupError
from oryxnb._facts import ReportAnalysis, RunFacts, ScorerFacts, SequentialTest, Usage
from oryxnb._store import codec

FORMAT = 1
_KEY = b"oryxnb"


def jsonable(value: Any) -> Any:
    """Dataclasses and named tuples as dicts, and None for a number that JSON cannot hold."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def settings_to_json(df: pd.DataFrame, settings: Settings) -> dict[str, Any]:
    """A metric's functions cannot be stored, so their values are, under "columns" in the frame's row order."""
    columns: dict[str, list[Any]] = {}

    def metric(spec: MetricSpec | None) -> dict[str, Any] | None:
        if spec is None:
            return None
        fields = {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec)}
        for part in ("column", "where"):
            if callable(fields[part]):
                name = f"{spec.label} ({part})"
                columns[name], fields[part] = _values(fields[part], df, spec.label), name
        return fields | {"coverage": metric(spec.coverage)}

    named = dataclasses.replace(settings, metric=None, guardrails=())
    metrics = {"metric": metric(settings.metric), "guardrails": [metric(g) for g in settings.guardrails]}
    return {"format": FORMAT, **jsonable(named), **metrics, "columns": columns}


def _values(function: Any, df: pd.DataFrame, label: str) -> list[Any]:
    try:
        series = evaluate(function, df, label)
        values = cells.numbers(series, label).tolist()
    except SetupError:
        return [None] * len(df)  # A broken metric must not keep paid outputs from being saved.
    kind = bool if series.dtype.kind == "b" else float
    return [None if math.isnan(value) else kind(value) for value in values]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _build(kind: Any, data: dict[str, Any] | None, **parts: Any) -> Any:
    if data is None:
        return None
    known = {field.name for field in dataclasses.fields(kind)}
    return kind(**{name: _frozen(value) for name, value in data.items() if name in known} | parts)


def settings_from_json(
    df: pd.DataFrame, data: dict[str, Any], metric_type: type[MetricSpec]
) -> tuple[pd.DataFrame, Settings]:
    """The settings, and the frame with the stored values of their functions."""
    _check_format(data)

    def metric(item: dict[str, Any] | None) -> Any:
        return _build(metric_type, item, coverage=metric(item["coverage"])) if item else None

    raw = data["facts"]
    test = raw["sequential"]
    # An e-value can overflow, and JSON has no infinity.
    evidence = tuple((a, b, math.inf if e is None else e) for a, b, e in test["evidence"]) if test else ()
    facts = _build(
        RunFacts,
        raw,
        parts={part: tuple(columns) for part, columns in raw["parts"].items()},
        scorers=tuple(_build(ScorerFacts, item) for item in raw["scorers"]),
        analyses=tuple(_build(ReportAnalysis, item) for item in raw["analyses"]),
        sequential=_build(SequentialTest, test, evidence=evidence),
        **{name: _build(Usage, item) for name, item in raw.items() if name.endswith("_usage")},
    )
    settings = _build(
        Settings,
        data,
        metric=metric(data["metric"]),
        guardrails=tuple(map(metric, data["guardrails"])),
        facts=facts,
        changes=tuple(_build(Change, item) for item in data["changes"]),
    )
    stored = {
        name: pd.array(values, dtype="boolean" if any(isinstance(v, bool) for v in values) else "Float64")
        for name, values in data["columns"].items()
    }
    return df.assign(**stored), settings


def _check_format(data: dict[str, Any]) -> None:
    if data["format"] > FORMAT:
        raise SetupError(f"This result has format {data['format']}, from a newer oryxnb. Upgrade to open it.")


def to_parquet(df: pd.DataFrame, settings: Settings) -> bytes:
    """Columns of plain text or numbers stay readable by any tool; the others hold tagged JSON."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    stored, kinds = {}, []
    for place, (name, series) in enumerate(df.reset_index(drop=True).items()):
        kind = "native"
        if series.dtype == object:
            kind = "text" if all(cell is None or _is_text(cell) for cell in series) else "json"
        key = name if _is_text(name) else f"column {place}"
        stored[key] = series.map(_encoded).astype(object) if kind == "json" else series
        kinds.append([name, kind])
    table = pa.Table.from_pandas(pd.DataFrame(stored), preserve_index=False)
    header = json.dumps(settings_to_json(df, settings) | {"frame": kinds})
    sink = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({**table.schema.metadata, _KEY: header}), sink)
    return bytes(sink.getvalue())


def _is_text(cell: Any) -> bool:
    return type(cell) is str and (cell.isascii() or cell.encode("utf-8", "ignore").decode() == cell)


def _encoded(cell: Any) -> bytes:
    try:
        return codec.dumps(cell)
    except codec.Unstorable:
        return codec.dumps(repr(cell))  # Such as an open client among the inputs.


def from_parquet(path: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The frame and the JSON settings in a file that `to_parquet` wrote."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(pa.BufferReader(path.read_bytes()))
        data = json.loads((table.schema.metadata or {})[_KEY])
    except (pa.ArrowException, KeyError, ValueError) as error:
        raise SetupError(
            f"{path} was not written by EvalResult.save(), or is damaged."
            " For other parquet files, use EvalResult(pandas.read_parquet(path), ...)."
        ) from error
    _check_format(data)
    native, columns = table.to_pandas(), {}
    for place, (name, kind) in enumerate(data["frame"]):
        if kind == "native":
            columns[name] = native.iloc[:, place]
        else:
            values = table.column(place).to_pylist()
            columns[name] = pd.Series(
                [codec.loads(v) for v in values] if kind == "json" else values, dtype=object
            )
    return pd.DataFrame(columns), data


def to_csv(df: pd.DataFrame) -> bytes:
    """CSV in which a spreadsheet reads no text as a formula."""

    def inert(cell: Any) -> Any:
        if isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in ("\t", "\r")):
            return f"'{cell}"
        return cell

    safe = pd.DataFrame(
        {place: pd.Series(list(map(inert, s)), dtype=object) for place, (_, s) in enumerate(df.items())}
    )
    text = safe.to_csv(index=False, header=[inert(str(name)) for name in df.columns], lineterminator="\r\n")
    return text.encode("utf-8-sig", "backslashreplace")
