"""A CPU-bound target on two Dask workers against one. Run as `python -m tests.benchmarks.workers`."""

import tempfile
import time

from distributed import Client, LocalCluster

import oryxnb as ev


def target(inputs):
    return sum(n * n % 7 for n in range(2_000_000 + inputs["n"]))


def seconds(workers):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        for calls in (8, 80):  # The first sweep has the workers import what they need.
            with tempfile.TemporaryDirectory() as store:
                start = time.perf_counter()
                ev.sweep(target, cases=[{"n": n} for n in range(calls)], executor=client, store=store, confirm=False)
        return time.perf_counter() - start


if __name__ == "__main__":
    print(f"two workers are {seconds(1) / seconds(2):.2f} x as fast as one")
