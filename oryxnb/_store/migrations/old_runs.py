"""A run as oryxnb 26.12.29 and earlier recorded it, with no record of its set of cases."""

from typing import Any

from oryxnb._core.column_names import HOLDOUT
from oryxnb._store import keys, records
from oryxnb._store.disk import Reader
from oryxnb._store.records import ID_LENGTH
from oryxnb._store.runs import RunRecord


def case_set(reader: Reader, run: RunRecord) -> dict[str, Any]:
    """Rebuild the record of a run's cases from the keys of its calls. It is empty if the run's rows are lost."""
    body = records.read_one(reader, keys.under(keys.ROWS, keys.digest(run.name), run.run_id))
    if body is None:
        return {"inputs": [], "held_out": run.held_out}
    call_ids = {row[3] for row in body["rows"]}
    call_keys = (key for arm in run.arm_keys.values() for key, _ in reader.sizes(keys.under(keys.CALL, arm)))
    all_marked = all(isinstance(case[3], dict) and case[3].get(HOLDOUT) is True for case in body["cases"])
    inputs = [keys.inputs_of(key) for key in call_keys if key[-ID_LENGTH:] in call_ids]
    return {"inputs": inputs, "held_out": run.held_out or all_marked}
