"""The figures of docs/temporal.md. It is no part of CI.

    cargo build --release -p opweave-tests --features temporal --bin integration
    python tests/bench/temporal.py target/release/integration [CASE..]

The cases are `large`, `trivial`, `journal`, `sleep` and `hop`. Each starts its own dev server on loopback:
`temporal`, or the program that TEMPORAL_CLI names. Memory is read as Linux gives it.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

os.environ["TEMPORAL_VERSION_CHECK_DISABLED"] = "1"
PROGRAM = Path(sys.argv[1]).resolve()
CLOTH = "pipeline: [{name: bale}, {name: carded}, {name: spun}, {name: felted}, {name: roll}]"


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers, self.peak_mib = Path(folder), {}, 0
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.flags = ["--temporal", f"127.0.0.1:{self.port}"]
        self.start_server()

    def spawn(self, words, **options):
        log = open(self.folder / "log", "a")
        return subprocess.Popen(words, cwd=self.folder, **{"stdout": log, "stderr": log, **options})

    def start_server(self):
        flags = f"--headless --ip 127.0.0.1 --port {self.port} --db-filename temporal.db --log-level error"
        settings = ["frontend.enableServerVersionCheck=false", "history.transferProcessorMaxPollRPS=1000"]
        flags += "".join(f" --dynamic-config-value {setting}" for setting in settings)
        cli = os.environ.get("TEMPORAL_CLI", "temporal")
        self.server = self.spawn([cli, "server", "start-dev", *flags.split()])
        while self.spawn([cli, "workflow", "list", "--address", self.flags[1]]).wait():
            time.sleep(0.2)

    def add(self, name):
        self.workers[name] = self.spawn([PROGRAM, "worker", "--name", name, "--slots", "4", *self.flags])

    def kill(self, name):
        worker = self.workers.pop(name)
        peak = Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        self.peak_mib = max(self.peak_mib, int(peak) >> 10)
        worker.kill()

    def start(self, words, pipeline=CLOTH):
        (self.folder / "job.yaml").write_text(pipeline)
        words = [PROGRAM, "run", "--pipeline", "job.yaml", "--json", *words.split(), *self.flags]
        return self.spawn([*words, "--workers", str(len(self.workers))], stdout=subprocess.PIPE)

    def seconds(self, client):
        outcome = json.loads(client.communicate()[0])
        assert outcome["ok"], outcome["error"]
        return outcome["seconds"]

    def diary(self):
        return (self.folder / "diary").read_text() if (self.folder / "diary").exists() else ""


@contextmanager
def cluster(workers):
    with tempfile.TemporaryDirectory() as folder:
        own = Cluster(folder)
        try:
            for number in range(workers):
                own.add(f"w{number}")
            yield own
        finally:
            for name in list(own.workers):
                own.kill(name)
            own.server.kill()
            print(*(line for line in open(own.folder / "log") if "WARN" in line or "ERROR" in line), file=sys.stderr)


def large():
    for items in (20_000, 200_000):
        with cluster(2) as own:
            client = own.start(f"--store store --set bale.items={items} --set bale.bytes=20000 --set roll.n={items // 2}")
            while "paused" not in own.diary() and client.poll() is None:
                time.sleep(0.1)
            with open(own.folder / "diary", "a") as diary:
                diary.write("go\n")
            own.kill("w0")
            own.add("w2")
            time.sleep(2)
            own.server.kill()
            own.server.wait()
            own.start_server()
            seconds = own.seconds(client)
            length = sum(len(f"{item} csw") + 20_000 for item in range(items))
            assert f"read {items} items, {length} bytes" in own.diary()
        print(f"{items} items of 20 KB: {seconds:.0f} s; a worker's peak is {own.peak_mib} MiB")


def trivial(flags=""):
    jobs = {
        "one stage": ("pipeline: [{name: bale}, {name: carded}, {name: carded_count}]", ""),
        "three stages": (CLOTH, "--set roll.n=0"),
    }
    for name, (pipeline, more) in jobs.items():
        with cluster(2) as own:
            seconds = own.seconds(own.start(f"--store store --set bale.items=50000 {more} {flags}", pipeline))
        print(f"50000 trivial items through {name} {flags}: {50_000 / seconds:.0f} a second")


def journal():
    trivial("--journal runs.db")


def sleep():
    for workers in (1, 4):
        with cluster(workers) as own:
            settings = f"--set numerals.n={400 * workers} --set napping.n=100"
            seconds = own.seconds(own.start(settings, "pipeline: [{name: numerals}, {name: napping}]"))
        print(f"items that wait 100 ms, on {workers}: {400 * workers / seconds:.0f} a second")


def hop():
    stages = [{"name": f"s{at}", "op": "steady", "deps": [f"s{at - 1}"] if at else []} for at in range(50)]
    with cluster(1) as own:
        seconds = own.seconds(own.start("", json.dumps({"pipeline": stages})))
    print(f"a hop: {seconds / 50 * 1000:.0f} ms")


for case in (large, trivial, journal, sleep, hop):
    if case.__name__ in sys.argv[2:] or len(sys.argv) == 2:
        case()
