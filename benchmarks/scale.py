"""How a run grows with its trials. Linux only. docs/performance.md has the figures.

python benchmarks/scale.py trials 1000 10000     so many tiny trials, on a local Ray
python benchmarks/scale.py again 1000 10000      `run` and `table` once those have finished
python benchmarks/scale.py variants 1000 10000   `plan`, `table` and `report`: made-up, 5 seeds each
python benchmarks/scale.py seeds 1000 10000      the same, with only two variants
python benchmarks/scale.py pairs 2000 10000      the test between so many variants, by itself
python benchmarks/scale.py flight 12 25          so many at once that mostly wait, 0.3 GB each
python benchmarks/scale.py stand-ins 100 500     the same with stand_in/ for the trials
python benchmarks/scale.py requests 100          what SeaweedFS is asked, for so many trials
"""

import argparse
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from harness import ROOT
from large_sweep import RLSWEEP, timed

from rlsweep.analysis.significance import beaten
from rlsweep.report.live import LivePage
from rlsweep.results.frames import StoredSweep
from rlsweep.results.store import Store

sys.path.insert(0, str(ROOT / "tests"))

from clusters import BUCKET, Cluster, s3_server, started, until
from s3_requests import counting, kinds
from synthetic import grid, write_sweep

HERE = Path(__file__).parent
SEEDS, WAIT_S, WINDOW_S = 5, 0.01, 20
SPARE_BYTES = 3e9
PARAMS = {"steps_per_round": 4, "minibatch_size": 4, "num_epochs": 1, "hiddens": [4]}
TINY = {
    "env": f"{HERE / 'workload_envs.py'}:Bandit",
    "algorithm": "ppo",
    "steps": 4,
    "num_envs": 1,
    "params": PARAMS,
    "evaluation": {"episodes": 1, "final_episodes": 2, "greedy": True},
}
WAITING = TINY | {
    "env": f"{ROOT / 'envs/slow_sim.py'}:SlowSim",
    "env_config": {"cost_ms": 1000 * WAIT_S, "mode": "wait"},
    "steps": 10**6,
    "params": PARAMS | {"steps_per_round": 20, "minibatch_size": 20},
    "evaluation": None,
}


def experiment_file(folder, settings):
    path = Path(folder) / "scale.yaml"
    path.write_text(json.dumps(settings))
    return path


def rates_of(count):
    return [float(f"{rate:.5g}") for rate in np.geomspace(1e-4, 1e-2, count)]


def tiny_grid(count):
    return TINY | {"seeds": SEEDS, "sweep": {"params.lr": rates_of(count // SEEDS)}}


def show(name, value):
    print(f"  {name:52}{value}", flush=True)


def show_commands(*commands):
    for arguments in commands:
        show(f"`{arguments[0]}`", "{:.1f} s, {:.0f} MB".format(*timed(*arguments)))


class OneNode(Cluster):
    def start(self, cpus):
        self.start_head(f"--num-cpus={cpus}")


class Run:
    """`rlsweep run` on a terminal, where it has the most to draw."""

    def __init__(self, *arguments, environment=os.environ):
        screen, terminal = pty.openpty()
        self.began, self._said, self._driver = time.time(), b"", None
        self.command = psutil.Popen(
            [RLSWEEP, "run", *arguments],
            stdout=subprocess.DEVNULL,
            stderr=terminal,
            env={**environment, "TERM": "xterm"},
        )
        os.close(terminal)
        threading.Thread(target=self._read, args=[screen], daemon=True).start()

    def _read(self, screen):
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
            while data := file.read(2**16):
                self._said = (self._said + data)[-3000:]

    def is_over(self, status=0):
        if self.command.poll() not in (None, status):
            sys.exit(self._said.decode(errors="replace"))
        return self.command.returncode is not None

    def usage(self):
        """The CPU seconds and the resident megabytes of the command and of the driver."""
        if self._driver is None:
            children = self.command.children()
            self._driver = next(p for p in children if "rlsweep.sweep.driver" in p.cmdline())
        both = {"command": self.command, "driver": self._driver}
        return {who: (sum(p.cpu_times()[:2]), p.memory_info().rss / 1e6) for who, p in both.items()}


def trials(count, folder):
    file, out, samples = experiment_file(folder, tiny_grid(count)), folder / "tiny", []
    shutil.rmtree(out, ignore_errors=True)
    run = Run(file, "--out", out)
    while not run.is_over():
        with suppress(psutil.Error, StopIteration):
            samples.append((time.time(), run.usage()))
        time.sleep(0.5)
    over, tenth = time.time(), count // 10
    ends = sorted(path.stat().st_mtime for path in out.glob("trials/*/manifest.json"))
    show("whole run", f"{over - run.began:.1f} s")
    show("until the first trial has ended", f"{ends[0] - run.began:.1f} s")
    show("after the last", f"{over - ends[-1]:.1f} s")
    for name, first in ("second", tenth), ("last", count - tenth - 1):
        span = ends[first], ends[first + tenth]
        (began, before), (ended, after) = (min(samples, key=lambda s: abs(s[0] - t)) for t in span)
        each_ms = 1000 * (span[1] - span[0]) / tenth
        show(f"a trial of the {name} tenth", f"{each_ms:.0f} ms")
        for who, (cpu_s, mb) in after.items():
            cpu_ms = each_ms * (cpu_s - before[who][0]) / (ended - began)
            show(f"  the {who}'s CPU for it, and its memory", f"{cpu_ms:.1f} ms, {mb:.0f} MB")
    sizes = [p.stat().st_size for p in out.glob("t*/**/*") if p.is_file()]
    show("a trial's files", f"{len(sizes) / count:.0f}, {sum(sizes) / count / 1000:.0f} kB")


def again(count, folder):
    file, out = experiment_file(folder, tiny_grid(count)), folder / "tiny"
    if not (out / "report.html").exists():
        timed("run", file, "--out", out)
    show_commands(("run", file, "--out", out), ("table", out))


def made_up(count, folder, seeds):
    rates, out = rates_of(count // seeds), folder / f"made-up-{seeds}"
    if not (out / "sweep.json").exists():
        write_sweep(out, grid(rates, [1], seeds=tuple(range(seeds)), episodes=20))
    file = experiment_file(folder, TINY | {"seeds": seeds, "sweep": {"params.lr": rates}})
    show_commands(("plan", file), ("table", out), ("report", out))
    show("report.html", f"{(out / 'report.html').stat().st_size / 1e6:.1f} MB")


def pairs(count, folder):
    rng = np.random.default_rng(0)
    groups = list(rng.normal(rng.normal(0, 5, (count, 1)), size=(count, SEEDS)))
    tracemalloc.start()
    began = time.perf_counter()
    beaten(groups)
    seconds, (_, peak) = time.perf_counter() - began, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    show("which are beaten", f"{seconds:.1f} s, {peak / 1e6:.0f} MB")


def flight(count, folder, stand_ins=False):
    file, out = experiment_file(folder, WAITING | {"seeds": count}), folder / "waiting"
    shutil.rmtree(out, ignore_errors=True)
    # Ray would start a process for each CPU that the node claims.
    variables = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
    if stand_ins:
        paths = str(HERE / "stand_in"), os.environ.get("PYTHONPATH")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def running():
        run.is_over()
        if psutil.virtual_memory().available < SPARE_BYTES:
            cluster.close()
            sys.exit(f"Stopped, as memory has no room for {count} trials at once.")
        with suppress(FileNotFoundError):
            return json.loads((out / ".progress.json").read_bytes())["running"]
        return {}

    def next_progress():
        last = running()
        return until(lambda: (now := running()) != last and now, "progress"), time.time()

    with started(OneNode, variables, cpus=count) as cluster:
        free = psutil.virtual_memory().available
        run = Run(file, "--out", out, "--address", cluster.address, environment=cluster.environment)
        try:
            until(running, "the first trial", 600)
            first = time.time()
            until(lambda: len(running()) == count, "all trials", 600)
            show("from the first that trains until all do", f"{time.time() - first:.0f} s")
            time.sleep(WINDOW_S / 4)
            (before, began), used = next_progress(), run.usage()
            time.sleep(WINDOW_S)
            after, ended = next_progress()
            for who, (cpu_s, mb) in run.usage().items():
                share = (cpu_s - used[who][0]) / (ended - began)
                show(f"the {who}", f"{share:.0%} of a core, {used[who][1]:.0f} to {mb:.0f} MB")
            threads = sum(process.num_threads() for process in cluster.processes("ray::Trial"))
            show("memory taken", f"{(free - psutil.virtual_memory().available) / 1e9:.1f} GB")
            if not stand_ins:
                show("threads of the trials' processes", threads)
            steps = sum(after[key]["env_steps"] - before[key]["env_steps"] for key in after)
            show("a trial's time in its env", f"{steps * WAIT_S / count / (ended - began):.0%}")
        finally:
            run.command.send_signal(signal.SIGINT)
            stopped = time.time()
            until(lambda: run.is_over(130), "the stop")
        show("Ctrl-C until the command ends", f"{time.time() - stopped:.1f} s")
    saved = {k: m.checkpoint for k, m in StoredSweep.open(Store(out)).manifests.items()}
    fresh = [k for k in after if saved[k] and saved[k].env_steps >= after[k]["env_steps"]]
    show("trials that saved as they stopped", f"{len(fresh)} of {count}")


def requests(count, folder):
    def counted(name, found, each=1):
        parts = ", ".join(f"{n / each:.1f} {kind}" for kind, n in sorted(kinds(found).items()))
        show(name, f"{len(found) / each:.1f}: {parts}")

    def split(name, found, trials):
        own = [r for r in found if any(f"/{key}" in r[1] or f"-{key}" in r[1] for key in trials)]
        counted(f"{name}, for a trial", own, len(trials))
        counted(f"{name}, besides", [r for r in found if r not in own])

    with s3_server() as server, counting(server.variables["AWS_ENDPOINT_URL"]) as counter:
        server.wait()
        os.environ.update(server.variables, AWS_ENDPOINT_URL=counter.endpoint)
        file, out = experiment_file(folder, tiny_grid(count)), f"s3://{BUCKET}/tiny"
        page, run = LivePage(Store(out), None, str), ("run", file, "--out", out)
        for name, action in {
            "run": lambda: timed(*run),
            "run again": lambda: timed(*run),
            "table": lambda: timed("table", out),
            "report": lambda: timed("report", out),
            "watch, progress after a change": page.progress,
            "watch, nothing changed": lambda: (time.sleep(WINDOW_S), page.progress()),
        }.items():
            action()
            found = counter.take()
            split(name, found, Store(out).folder.folders("trials"))
            counter.take()
        out = f"s3://{BUCKET}/waiting"
        run = Run(experiment_file(folder, WAITING | {"seeds": 2}), "--out", out)
        until(lambda: run.is_over() or len(Store(out).folder.folders("trials")) == 2, "the trials")
        time.sleep(5)
        counter.take()
        time.sleep(60)
        found = counter.take()
        run.command.send_signal(signal.SIGINT)
        until(lambda: run.is_over(130), "the stop")
        split("a minute of training", found, Store(out).folder.folders("trials"))


BENCHMARKS = {
    "trials": trials,
    "again": again,
    "variants": lambda count, folder: made_up(count, folder, SEEDS),
    "seeds": lambda count, folder: made_up(count, folder, count // 2),
    "pairs": pairs,
    "flight": flight,
    "stand-ins": lambda count, folder: flight(count, folder, stand_ins=True),
    "requests": requests,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--out", help="keep the sweeps here, and read those that are here")
    chosen = parser.parse_args()
    for count in chosen.counts:
        print(f"{chosen.benchmark}: {count:,}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(chosen.out or scratch, str(count))).mkdir(parents=True, exist_ok=True)
            BENCHMARKS[chosen.benchmark](count, folder)
