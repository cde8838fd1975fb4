"""A result's settings as JSON, and a whole result as one parquet file. No code is ever stored."""

import dataclasses
import json
import re
import zlib
from io import BytesIO
from itertools import filterfalse
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from oryxnb._core import codec
from oryxnb._core.errors import ColumnError, SetupError, StoreError
from oryxnb._core.run_info import RunInfo
from oryxnb._core.typed_columns import typed_series
from oryxnb._metrics.definition import MetricSpec, Statistic
from oryxnb._metrics.metric import Metric
from oryxnb._metrics.reading import Source, evaluate
from oryxnb._metrics.settings import Change, Settings
from oryxnb._store.migrations.old_settings import upgrade_settings

# Each format adds fields that an earlier reader would ignore, and so misread. Format 3 has the tries and the holdout.
FORMAT = 3
_KEY = b"oryxnb"
# Parquet's own checksums cover its pages, and not its footer, where the settings are. This covers every byte.
_CHECKSUM, _UNSET = b"oryxnb crc32 ", b"00000000"
_SURROGATE = re.compile("[\ud800-\udfff]")
_ROWS_PER_GROUP = 2_000  # Arrow copies all the text that it is given.


def settings_to_json(df: pd.DataFrame, settings: Settings) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """Return the columns that replace the settings' functions, and the settings as JSON."""
    columns: dict[str, list[Any]] = {}

    def dump_source(source: Source | None, metric: MetricSpec, role: str) -> str | None:
        if not callable(source):
            return source
        name = metric.placeholder_column(role)
        try:
            series = evaluate(source, df, metric.label, settings.facts, about_the_case=role != "column")
            columns[name] = [None if gap else v for v, gap in zip(series.tolist(), series.isna().tolist(), strict=True)]
        except ColumnError:  # Its evaluator crashed, so it is not measured now and will not be later.
            columns[name] = [None] * len(df)
        return name

    def dump_metric(metric: MetricSpec | None) -> dict[str, Any] | None:
        if metric is None:
            return None
        fields = _fields(metric)
        fields |= {role: dump_source(fields[role], metric, role) for role in ("column", "where")}
        fields["coverage"] = dump_metric(metric.coverage)
        if statistic := metric.statistic:
            sources = {role: dump_source(getattr(statistic, role), metric, role) for role in statistic.sources}
            fields["statistic"] = {"kind": statistic.kind, "fields": _fields(statistic) | sources}
        elif callable(metric.column) and metric.criterion in df:
            fields["human"] = metric.criterion
        return fields

    return columns, {
        "metric": dump_metric(settings.metric),
        "preference": settings.preference,
        "beside": [dump_metric(metric) for metric in settings.beside],
        "listed_preferences": settings.listed_preferences,
        "guardrails": [dump_metric(metric) for metric in settings.guardrails],
        "slices": list(settings.slices),
        "cluster": settings.cluster,
        "shared_column": settings.shared_column,
        "baseline": settings.baseline,
        "pairs": settings.pairs,
        "reference": settings.reference,
        "unchanged": settings.unchanged,
        "name": settings.name,
        "facts": dataclasses.asdict(settings.facts),
        "changes": [dataclasses.asdict(change) for change in settings.changes],
    }


def _fields(value: MetricSpec | Statistic) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def settings_from_json(data: dict[str, Any]) -> Settings:
    """Rebuild settings from the JSON that `settings_to_json` returned."""
    data = upgrade_settings(data)

    def metric(fields: dict[str, Any]) -> Metric:
        coverage = metric(fields["coverage"]) if fields["coverage"] else None
        statistic = Statistic.from_saved(**fields["statistic"]) if fields.get("statistic") else None
        fields = fields | {"coverage": coverage, "statistic": statistic}
        return Metric(**fields)

    return Settings(
        metric=metric(data["metric"]) if data["metric"] else None,
        preference=data["preference"],
        beside=tuple(map(metric, data["beside"])),
        listed_preferences=tuple(data["listed_preferences"]),
        guardrails=tuple(map(metric, data["guardrails"])),
        slices=tuple(data["slices"]),
        cluster=data["cluster"],
        shared_column=data["shared_column"],
        baseline=data["baseline"],
        pairs=tuple(map(tuple, data["pairs"])),
        reference=data["reference"],
        unchanged=tuple(data["unchanged"]),
        name=data["name"],
        facts=TypeAdapter(RunInfo).validate_python(data["facts"]),
        changes=TypeAdapter(tuple[Change, ...]).validate_python(data["changes"]),
    )


def with_columns(df: pd.DataFrame, columns: dict[str, list[Any]]) -> pd.DataFrame:
    return df.assign(**{name: typed_series(values).set_axis(df.index) for name, values in columns.items()})


def _is_plain_text(values: list[Any]) -> bool:
    texts = [value for value in values if value is not None]
    if not all(issubclass(kind, str) for kind in set(map(type, texts))):
        return False
    return not any(map(_SURROGATE.search, filterfalse(str.isascii, texts)))


def as_bytes(df: pd.DataFrame, settings: Settings) -> bytes:
    """Serialise a result as parquet. Mixed or nested columns, which parquet would alter or refuse, are tagged JSON."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    extra, settings_json = settings_to_json(df, settings)
    df = with_columns(df, extra).reset_index(drop=True).rename(columns=str)
    objects = [str(name) for name, series in df.items() if series.dtype == object]
    tagged = [name for name in objects if not _is_plain_text(df[name].tolist())]
    for name in tagged:
        try:
            df[name] = typed_series([codec.dumps(value).decode() for value in df[name].tolist()])
        except codec.Unstorable as error:
            raise SetupError(f"The column {name!r} holds {error}, which cannot be saved. Drop or convert it.") from None
    schema = pa.Schema.from_pandas(df.head(1), preserve_index=False)
    for name in objects:
        schema = schema.set(schema.get_field_index(name), pa.field(name, pa.string()))
    header = json.dumps({"format": FORMAT, "settings": settings_json, "objects": objects, "tagged": tagged})
    schema = schema.with_metadata({**schema.metadata, _KEY: header})
    with pq.ParquetWriter(file := BytesIO(), schema, write_page_checksum=True) as writer:
        for start in range(0, len(df), _ROWS_PER_GROUP):
            rows = df.iloc[start : start + _ROWS_PER_GROUP]
            writer.write_table(pa.Table.from_pandas(rows, schema, preserve_index=False, nthreads=1))
        writer.add_key_value_metadata({"checksum": _CHECKSUM + _UNSET})
    return _with_checksum(file.getvalue())


def _with_checksum(content: bytes) -> bytes:
    """Return the file with its checksum field set from its other bytes. A file with no such field is unchanged."""
    before, mark, rest = content.rpartition(_CHECKSUM)
    if not mark:
        return content
    after = rest[len(_UNSET) :]
    return b"".join([before, mark, b"%08x" % zlib.crc32(after, zlib.crc32(before)), after])


def load(source: Path | bytes) -> tuple[pd.DataFrame, Settings]:
    """Load a saved result's frame and settings. Raises StoreError if the file is damaged or is not a result."""
    import pyarrow as pa

    path = source if isinstance(source, Path) else "the block"
    try:
        content = source.expanduser().read_bytes() if isinstance(source, Path) else source
        if _with_checksum(content) != content:
            raise StoreError(f"{path} is damaged: it does not match its checksum. Restore a copy, or save it again.")
        return _parse(content, str(path))
    except StoreError:
        raise
    except (OSError, pa.ArrowException, ValueError, LookupError, TypeError) as error:
        raise StoreError(f"Could not read {path} as a saved result: {error}") from None


def _parse(content: bytes, path: str) -> tuple[pd.DataFrame, Settings]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(content))
    schema = file.schema_arrow
    if _KEY not in (schema.metadata or {}):
        raise StoreError(f"{path} was not written by save(). Use EvalResult(pandas.read_parquet(path), metric=...).")
    header = json.loads(schema.metadata[_KEY])
    if header["format"] > FORMAT:
        raise StoreError(f"{path} was saved by a newer oryxnb. Upgrade to open it.")
    # A few rows at a time and on one thread: Arrow takes fresh memory for each, which costs more than the decoding.
    objects: dict[str, list[Any]] = {name: [] for name in header["objects"]}
    typed = [schema.empty_table().drop_columns(list(objects))]
    for group in range(file.num_row_groups):
        table = file.read_row_group(group, use_threads=False)
        for name, values in objects.items():
            values += table[name].to_pylist()
        typed.append(table.drop_columns(list(objects)))
    columns = dict(pa.concat_tables(typed).to_pandas(use_threads=False).items())
    for name, values in objects.items():
        columns[name] = pd.Series(list(map(codec.loads, values)) if name in header["tagged"] else values, dtype=object)
    return pd.DataFrame({name: columns[name] for name in schema.names}), settings_from_json(header["settings"])
