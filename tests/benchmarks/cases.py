"""How loading cases scales, and what it costs beside pydantic-evals reading the same cases as JSON.

Run as `python -m tests.benchmarks.cases`. Exits with 1 if ten times the rows take over twenty times as long.
"""

import gc
import json
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd
import yaml
from pydantic_evals import Dataset

import oryxnb as ev
from oryxnb._cases import as_cases

SMALL, LARGE = 10_000, 100_000
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "yaml": lambda frame, path: path.write_text(yaml.dump(frame.to_dict("records"), Dumper=yaml.CSafeDumper)),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def rows(count):
    return [
        {"name": f"c{n}", "question": f"Where is order {n}, please?", "expected": "shipping", "urgent": "no"}
        for n in range(count)
    ]


def cpu_seconds(function, *args):
    gc.collect()
    started = time.process_time()
    function(*args)
    return time.process_time() - started


def main():
    warnings.filterwarnings("ignore", ".* became booleans")
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            {
                "name": r["name"],
                "inputs": r["question"],
                "expected_output": r["expected"],
                "metadata": {"urgent": False},
            }
            for r in rows(LARGE)
        ]
        dataset = Path(folder, "dataset.json")
        dataset.write_text(json.dumps({"cases": cases}))
        peer = cpu_seconds(Dataset[str, str, dict].from_file, dataset)
        print(f"Dataset.from_file, {LARGE:,} cases as JSON: {peer:.2f} s")
        print(f"as_cases on them: {cpu_seconds(as_cases, ev.load_cases(dataset)) / peer:.2f} x the peer")
        del cases
        growths = []
        for suffix, write in WRITERS.items():
            path, seconds = Path(folder, f"cases.{suffix}"), []
            for count in (SMALL, LARGE):
                write(pd.DataFrame(rows(count)), path)
                seconds.append(cpu_seconds(ev.load_cases, path, "question"))
            growths.append(seconds[1] / seconds[0])
            print(f"{suffix:8} {seconds[1] / peer:5.1f} x the peer; {growths[-1]:4.1f} x {SMALL:,} rows")
    return int(max(growths) > 2 * LARGE / SMALL)


if __name__ == "__main__":
    sys.exit(main())
