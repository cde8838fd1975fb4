"""How much slower a bill is after many edits to a file, and many resets: `python -m tests.benchmarks.long_history`."""

import tempfile
import time
from contextlib import chdir
from pathlib import Path

import oryxnb as ev
from tests.support.sweeps import correct, numbers

CASES, ROUNDS = 200, 50


def target(n):
    return len(Path("prompt.txt").read_text()) * n


def plan_seconds(sweep):
    times = []
    for _ in range(7):
        start = time.process_time()
        sweep.plan()
        times.append(time.process_time() - start)
    return min(times)


def main():
    for change in ("edits", "resets"):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("prompt.txt").write_text("first")
            sweep = ev.Sweep(target, cases=numbers(CASES), evaluators=[correct])
            sweep.run(confirm=False)
            first = plan_seconds(sweep)
            for number in range(ROUNDS):
                if change == "edits":
                    Path("prompt.txt").write_text(str(number))
                sweep.run(confirm=False, reset=change == "resets")
            last = plan_seconds(sweep)
            print(f"{ROUNDS} {change}: {1000 * first:.0f} ms, then {1000 * last:.0f} ms: {last / first:.1f} times")


if __name__ == "__main__":
    main()
