"""Whether a fault loses or doubles an episode. ``python benchmarks/faults.py``.

Each sweep runs on a real head and a second node, meets faults at seeded random moments, and is
compared with an unbroken run on this machine alone. It reports counts, not timings.
"""

import argparse
import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import rlsweep
from rlsweep.results.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from clusters import descendants, finished, kill_tree, two_nodes, until
from commands import alive

COMMON = """\
env: CartPole-v1
seeds: 1
workers: 2
num_envs: 8
evaluation: {episodes: 3, final_episodes: 5}
recovery: {checkpoint_every: 0.1, restarts: 10}
"""
# The env steps for each fault: several times what a trial gets through between two of them.
SWEEPS = {
    "ppo": (12_000, "{steps_per_round: 256, minibatch_size: 64, num_epochs: 4}"),
    "dqn": (8_000, "{steps_per_round: 128, updates_per_step: 0.125, hiddens: [64, 64]}"),
}
# kill -9 of the command that the user typed, the Ray driver below it, a trial's learner, one of its
# workers or a node; a learner that freezes and wakes late; two Ctrl-Cs and a rerun at once.
FAULTS = ("frozen", "hard stop", "run", "driver", "trial", "worker", "node")
TITLES = {"trial": "ray::Trial", "frozen": "ray::Trial", "worker": "ray::RolloutWorker"}
EPISODE = ["seed", "env_steps", "env_index", "episode_return", "episode_length", "terminated"]


class Sweep:
    """A run on the cluster, which is started again, as a user would, when a fault ends it."""

    def __init__(self, cluster, file, out):
        self.cluster, self.store = cluster, Store(out)
        self._command = "run", file, "--out", out, "--address", cluster.address
        self.run = cluster.launch(*self._command)
        self.late_writers = []

    def saved_steps(self):
        sweep = self.store.find_sweep()
        manifests = self.store.manifests([trial.id for trial in sweep.trials] if sweep else [])
        return sum(m.checkpoint.env_steps for m in manifests.values() if m.checkpoint)

    def wait(self, condition, what):
        """False if the sweep ended first."""
        until(lambda: self.run.poll() is not None or condition(), what, seconds=600)
        return self.run.poll() is None

    def wait_for_a_save(self):
        saved = self.saved_steps()
        return self.wait(lambda: self.saved_steps() > saved, "a save")

    def victims(self, fault):
        if fault in TITLES:
            return self.cluster.processes(TITLES[fault])
        if fault == "node":
            return [self.cluster.second]
        return descendants(self.run, "rlsweep.sweep.driver") if fault != "run" else [self.run]

    def inflict(self, fault, chance):
        """False if the sweep ended first."""
        if not self.wait(lambda: self.victims(fault), f"a process for {fault}"):
            return False
        victim = chance.choice(self.victims(fault))
        if fault == "frozen":
            return self._replace_a_frozen_writer(victim)
        if fault == "node":
            kill_tree(victim)
            self.cluster.start_second()
        elif fault == "hard stop":
            self._stop_hard()
        else:
            # While a sweep recovers, its old processes may be ending anyway.
            try:
                victim.kill()
            except psutil.NoSuchProcess:
                return self.inflict(fault, chance)
        if fault in ("run", "driver", "hard stop"):
            self._run_again()
        return True

    def _stop_hard(self):
        while self.run.poll() is None:
            self.run.send_signal(signal.SIGINT)
            time.sleep(0.05)

    def _run_again(self):
        finished(self.run)
        self.run = self.cluster.launch(*self._command)

    def _replace_a_frozen_writer(self, learner):
        """Ray kills a learner whose run has ended, and the late one is the danger. So the learner
        is frozen with its whole run, and the folder's lock lapses, as when NFS loses a client."""
        [driver] = descendants(self.run, "rlsweep.sweep.driver")
        old, frozen = self.run, [learner, driver, psutil.Process(self.run.pid)]
        for process in frozen:
            process.suspend()
        try:
            for lock in self.store.folder.path.glob(".*lock"):
                lock.unlink()
            self.run = self.cluster.launch(*self._command)
            replaced = self.wait_for_a_save()
        finally:
            for process in frozen:
                with suppress(psutil.NoSuchProcess):
                    process.resume()
        self.late_writers.append("has taken this over" in finished(old).stderr)
        until(lambda: not alive(frozen), "the late writer to end")
        return replaced


def break_sweep(sweep, faults, chance):
    """Returns the faults that landed before the sweep ended."""
    landed, early = Counter(), True
    for fault in faults:
        # Some come while the sweep is still recovering from the last one.
        early = not early and fault != "frozen" and chance.random() < 0.3
        delay_s, pick = chance.uniform(0, 6 if early else 0.3), random.Random(chance.random())
        if not early and not sweep.wait_for_a_save():
            break
        time.sleep(delay_s)
        saved = sweep.saved_steps()
        if not sweep.inflict(fault, pick):
            break
        landed[fault] += 1
        when = ", while recovering" if early else ""
        print(f"  {fault}, with {saved:,} steps saved{when}", flush=True)
    return landed


def episodes(results):
    rows = results.episodes.merge(results.trials[["trial", "seed"]], on="trial")
    return Counter(rows[EPISODE].itertuples(index=False))


def is_sound(cluster, algorithm, faults, chance):
    steps, params = SWEEPS[algorithm]
    steps *= len(faults) + 1
    file, out = cluster.folder / f"{algorithm}.yaml", cluster.folder / algorithm
    file.write_text(f"{COMMON}algorithm: {algorithm}\nsteps: {steps}\nparams: {params}\n")
    unbroken = cluster.launch("run", file, "--out", out / "unbroken", "--set", "workers=0")
    sweep = Sweep(cluster, file, out / "broken")
    landed = break_sweep(sweep, faults, chance)
    for run in finished(unbroken), finished(sweep.run):
        if run.returncode:
            sys.exit(f"{algorithm} exited with status {run.returncode}:\n{run.stderr}")
    both = rlsweep.load(out / "unbroken"), rlsweep.load(out / "broken")
    wanted, got = map(episodes, both)
    alike = len({results.trials["fingerprint"][0] for results in both}) == 1
    print(
        f"{algorithm}: {landed.total()} of {len(faults)} faults {dict(landed)}, "
        f"{sum(sweep.late_writers)} late writers refused, {wanted.total():,} episodes, "
        f"{(wanted - got).total()} lost, {(got - wanted).total()} doubled or new, "
        f"{'the same' if alike else 'OTHER'} last weights",
        flush=True,
    )
    return wanted == got and alike and landed.total() == len(faults) and all(sweep.late_writers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=40, help="in all")
    options = parser.parse_args()
    # So that the cluster is ended on SIGTERM too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chance, sound = random.Random(options.seed), True
    faults = [FAULTS[index % len(FAULTS)] for index in range(options.faults)]
    # The head has room for a frozen trial beside its successor.
    with two_nodes(head_cpus=5) as cluster:
        for index, algorithm in enumerate(SWEEPS):
            if share := faults[index :: len(SWEEPS)]:
                sound &= is_sound(cluster, algorithm, chance.sample(share, len(share)), chance)
    print(f"{options.faults} faults: {'nothing lost or doubled' if sound else 'FAILED'}")
    sys.exit(not sound)


if __name__ == "__main__":
    main()
