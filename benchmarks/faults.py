"""Whether killing processes loses or doubles an episode. ``python benchmarks/faults.py``.

Each sweep runs on a real head and a second node, is killed at seeded random moments, and is
compared with an unbroken run on this machine alone. It reports counts, not timings.
"""

import argparse
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import rlsweep
from rlsweep.results.lease import in_use
from rlsweep.results.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from clusters import descendants, finished, kill_tree, two_nodes, until

SEEDS = 2
COMMON = f"""\
env: CartPole-v1
seeds: {SEEDS}
workers: 2
num_envs: 8
evaluation: {{episodes: 3, final_episodes: 5}}
recovery: {{checkpoint_every: 0.3}}
"""
SWEEPS = {
    "ppo": (80_000, "{steps_per_round: 256, minibatch_size: 64, num_epochs: 4}"),
    "dqn": (50_000, "{steps_per_round: 128, updates_per_step: 0.125, hiddens: [64, 64]}"),
}
# The command that the user typed, the Ray driver below it, a trial's learner, one of its workers.
VICTIMS = ("run", "driver", "trial", "worker", "node")
EPISODE = ["seed", "env_steps", "env_index", "episode_return", "episode_length", "terminated"]


class Sweep:
    """A run on the cluster, which is started again, as a user would, when a kill ends it."""

    def __init__(self, cluster, file, out):
        self.cluster, self.store = cluster, Store(out)
        self._command = "run", file, "--out", out, "--address", cluster.address
        self.run = cluster.launch(*self._command)

    def saved_steps(self):
        sweep = self.store.find_sweep()
        manifests = self.store.manifests([trial.id for trial in sweep.trials] if sweep else [])
        return sum(m.checkpoint.env_steps for m in manifests.values() if m.checkpoint)

    def wait(self, condition, what):
        """False if the sweep ended first."""
        until(lambda: self.run.poll() is not None or condition(), what, seconds=600)
        return self.run.poll() is None

    def wait_past(self, steps):
        return self.wait(lambda: self.saved_steps() > steps, f"{steps:,} steps")

    def processes(self, victim):
        if victim == "driver":
            return descendants(self.run, "rlsweep.sweep.driver")
        if victim == "run":
            return [self.run]
        if victim == "node":
            return [self.cluster.second]
        return self.cluster.processes({"trial": "ray::Trial", "worker": "ray::ArrayRunner"}[victim])

    def kill(self, victim, chance):
        if not self.wait(lambda: self.processes(victim), f"a {victim}"):
            return False
        if victim == "node":
            kill_tree(self.cluster.second)
            self.cluster.start_second()
            return True
        chance.choice(self.processes(victim)).kill()
        if victim in ("run", "driver"):
            finished(self.run)
            until(lambda: not in_use(self.store.folder), "the lease")
            self.run = self.cluster.launch(*self._command)
        return True


def break_sweep(sweep, steps, kills, chance):
    """Returns the kills that landed before the sweep ended."""
    victims = [VICTIMS[index % len(VICTIMS)] for index in range(kills)]
    chance.shuffle(victims)
    marks = sorted(chance.randrange(int(0.8 * steps)) for _ in victims)
    landed, early = Counter(), True
    for victim, mark in zip(victims, marks, strict=True):
        # Some kills come while the sweep is still recovering from the last one.
        early = not early and chance.random() < 0.3
        delay_s, pick = chance.uniform(0, 8 if early else 0.5), random.Random(chance.random())
        if not early and not sweep.wait_past(max(mark, sweep.saved_steps())):
            break
        time.sleep(delay_s)
        saved = sweep.saved_steps()
        if not sweep.kill(victim, pick):
            break
        landed[victim] += 1
        when = ", while recovering" if early else ""
        print(f"  killed the {victim} with {saved:,} steps saved{when}", flush=True)
    return landed


def episodes(results):
    rows = results.episodes.merge(results.trials[["trial", "seed"]], on="trial")
    return Counter(rows[EPISODE].itertuples(index=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=12, help="for each sweep")
    options = parser.parse_args()
    # So that the cluster is ended on SIGTERM too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chance, total, sound = random.Random(options.seed), Counter(), True
    with two_nodes() as cluster:
        for algorithm, (steps, params) in SWEEPS.items():
            file, out = cluster.folder / f"{algorithm}.yaml", cluster.folder / algorithm
            file.write_text(f"{COMMON}algorithm: {algorithm}\nsteps: {steps}\nparams: {params}\n")
            unbroken = cluster.rlsweep("run", file, "--out", out / "unbroken", "--set", "workers=0")
            sweep = Sweep(cluster, file, out / "broken")
            landed = break_sweep(sweep, SEEDS * steps, options.kills, chance)
            for run in unbroken, finished(sweep.run):
                if run.returncode:
                    sys.exit(f"{algorithm} exited with status {run.returncode}:\n{run.stderr}")
            both = rlsweep.load(out / "unbroken"), rlsweep.load(out / "broken")
            wanted, got = map(episodes, both)
            prints = [results.trials.set_index("seed")["fingerprint"] for results in both]
            alike = int((prints[0] == prints[1]).sum())
            print(
                f"{algorithm}: {landed.total()} kills {dict(landed)}, {wanted.total():,} episodes, "
                f"{(wanted - got).total()} lost, {(got - wanted).total()} doubled or new, "
                f"{alike} of {SEEDS} trials with the same last weights",
                flush=True,
            )
            total += landed
            sound &= wanted == got and alike == SEEDS
    print(f"{total.total()} kills {dict(total)}: {'nothing lost' if sound else 'RESULTS DIFFER'}")
    sys.exit(not sound)


if __name__ == "__main__":
    main()
