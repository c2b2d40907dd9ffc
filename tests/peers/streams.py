"""The streaming job of the benchmarks in Ray Data and in Daft. It is no part of CI.

    pip install 'ray[data]' daft psutil
    python tests/peers/streams.py ray|daft [ITEMS]

A source of texts of 1 KB, three trivial stages that are called once per item, and a reader that
takes every result. The clock starts once the engine is imported and running. Memory is the peak of
the proportional set size (PSS) of all the job's processes, sampled five times a second, on Linux.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil


def source(number):
    return f"{number:>1024}"


def shout(text):
    return text.upper()


def hush(text):
    return text.lower()


def measure(text):
    return len(text)


def on_ray():
    # Without the first, Ray listens on the machine's outer address.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    # Even with its statistics off, Ray asks the clouds' metadata services where it is, unless this file says.
    os.environ["HOME"] = tempfile.mkdtemp()
    Path.home().joinpath("ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    import ray

    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False

    def results(items):
        rows = ray.data.range(items).map(lambda row: {"value": source(row["id"])})
        for stage in (shout, hush, measure):
            rows = rows.map(lambda row, stage=stage: {"value": stage(row["value"])})
        return (row["value"] for row in rows.iter_rows())

    return ray.__version__, results


def on_daft():
    os.environ.update(DO_NOT_TRACK="1", DAFT_ANALYTICS_ENABLED="0", DAFT_PROGRESS_BAR="0")
    import daft

    daft.set_runner_native()

    def results(items):
        rows = daft.range(items, partitions=max(1, items // 10_000)).select(daft.col("id").alias("value"))
        for stage, kind in ((source, str), (shout, str), (hush, str), (measure, int)):
            rows = rows.select(daft.func(stage, return_dtype=kind)(daft.col("value")).alias("value"))
        return (row["value"] for row in rows.iter_rows())

    return daft.__version__, results


def job(peer, items):
    launched = time.perf_counter()
    version, results = {"ray": on_ray, "daft": on_daft}[peer]()
    started = time.perf_counter()
    lengths = results(items)
    total = next(lengths)
    first = time.perf_counter()
    total += sum(lengths)
    ended = time.perf_counter()
    assert total == items * 1024
    seconds = {"startup": started - launched, "first_result": first - started, "all": ended - started}
    print(json.dumps({peer: version, "items": items, "seconds": {k: round(s, 2) for k, s in seconds.items()}}))


def pss(process):
    try:
        return process.memory_full_info().pss
    except psutil.Error:
        return 0


if __name__ == "__main__":
    peer, items = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000
    if "--job" in sys.argv:
        job(peer, items)
    else:
        child, peak = psutil.Popen([sys.executable, __file__, peer, str(items), "--job"]), 0
        while child.poll() is None:
            peak = max(peak, sum(map(pss, psutil.Process().children(recursive=True))))
            time.sleep(0.2)
        print(json.dumps({"peak_mib": peak >> 20}))
        sys.exit(child.returncode)
