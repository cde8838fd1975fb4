"""How loading traces scales, and what it costs beside protobuf's parser reading the same export.

Run as `python -m tests.benchmarks.traces`. Exits with 1 if ten times the spans take over twenty times as long.
"""

import sys
import tempfile
from pathlib import Path

from google.protobuf.json_format import Parse
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import oryxnb as ev
from tests.benchmarks.cases import LARGE, SMALL, cpu_seconds
from tests.support.spans import chat, export, span
from tests.traces.test_reader import agent_run

SHAPES = {
    "agent runs of five spans": lambda count: [item for n in range(count // 5) for item in agent_run(n + 1)],
    "a trace for each request": lambda count: [chat(n + 1, asked=f"Where is order {n}?") for n in range(count)],
    "one wide trace": lambda count: [span(1, 1), *(chat(1, n, 1, (n, n + 1)) for n in range(2, count + 1))],
    "one deep trace": lambda count: [chat(1, n + 1, n, (n, 2 * count - n)) for n in range(count)],
}


def parse_with_protobuf(path):
    with open(path) as lines:
        for line in lines:
            Parse(line, TracesData())


def main():
    growths = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.jsonl")
        for shape, build in SHAPES.items():
            seconds = []
            for count in (SMALL, LARGE):
                spans = build(count)[::-1]  # A span is exported after those inside it.
                export(*(spans[start : start + 512] for start in range(0, count, 512)), name=path)
                del spans
                seconds.append(cpu_seconds(ev.load_traces, path))
            growths.append(seconds[1] / seconds[0])
            peer = cpu_seconds(parse_with_protobuf, path)
            print(f"{shape:26} {seconds[1] / peer:4.1f} x the peer; {growths[-1]:4.1f} x {SMALL:,} spans")
    return int(max(growths) > 2 * LARGE / SMALL)


if __name__ == "__main__":
    sys.exit(main())
