"""Whether lost nodes lose or change an episode. ``python benchmarks/node_losses.py``.

A sweep is submitted to a head with no CPUs, with its results on S3. Ray's autoscaler starts nodes,
and each of them may be taken away. It reports counts, not timings, and needs `weed` on PATH.
"""

import argparse
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import rlsweep
from rlsweep.results.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from autoscaling import autoscaling
from clusters import BUCKET, finished, s3_server, until

PROJECT = Path(__file__).parents[1] / "tests" / "cluster" / "project"
# A PPO worker fills a node, so its trial lies on two. The env crawls until the last loss.
EXPERIMENT = """\
env: pole.py:Pole
env_config: {{brake: {brake}}}
steps: {steps}
seeds: 2
workers: 1
num_envs: 4
groups:
  ppo:
    algorithm: ppo
    params: {{steps_per_round: 64, minibatch_size: 32, num_epochs: 2}}
    resources: {{cpus_per_worker: 16}}
  dqn:
    algorithm: dqn
    params: {{steps_per_round: 64, updates_per_step: 0.125, hiddens: [32]}}
    resources: {{cpus_per_worker: 8}}
evaluation: {{episodes: 1, final_episodes: 5}}
recovery: {{checkpoint_every: 3s}}
"""
# The seconds between the notice and the end. EC2 gives 120.
NOTICES = {"no notice": 0, "full notice": 120, "1 s of notice": 1}
EPISODE = ["trial", "env_steps", "env_index", "episode_return", "episode_length", "terminated"]


def saved_steps(store):
    sweep = store.find_sweep()
    manifests = store.manifests([trial.id for trial in sweep.trials] if sweep else [])
    return {id: m.checkpoint.env_steps for id, m in manifests.items() if m.checkpoint}


def take_a_node(cluster, notice_s, chance):
    def hosts():
        return sorted({*cluster.hosts("ray::Trial"), *cluster.hosts("ray::RolloutWorker")})

    node = chance.choice(until(hosts, "a trial's node"))
    if notice_s:
        cluster.give_notice(node, notice_s)
        # A node that its trials have left ends itself.
        deadline = time.monotonic() + notice_s
        until(lambda: node not in cluster.workers() or time.monotonic() > deadline, "the notice")
    cluster.take_away(node)


def lose_nodes(cluster, job, store, kinds, chance):
    def all_saved_again():
        if job.poll() is not None:
            sys.exit(f"The sweep ended before the last loss:\n{finished(job).stderr}")
        time.sleep(0.5)
        return sum(steps > before.get(id, 0) for id, steps in saved_steps(store).items()) == 4

    early = True
    for kind in kinds:
        # Some come while the sweep is still recovering from the last one.
        if not (early := not early and chance.random() < 0.3):
            before = saved_steps(store)
            until(all_saved_again, "every trial to save", seconds=600)
        time.sleep(chance.uniform(0, 8 if early else 3))
        saved = sum(saved_steps(store).values())
        take_a_node(cluster, NOTICES[kind], chance)
        print(f"  {kind}, with {saved:,} steps saved{', while recovering' * early}", flush=True)


def is_sound(cluster, kinds, chance):
    project = shutil.copytree(PROJECT, cluster.folder / "project")
    (project / "scale.txt").write_text("1")
    file, brake, out = project / "losses.yaml", cluster.folder / "brake", f"s3://{BUCKET}/losses"
    file.write_text(EXPERIMENT.format(brake=brake, steps=1500 * (len(kinds) + 1)))
    local = "run", file, "--out", cluster.folder / "unbroken", "--in-process", "--set=workers=0"
    unbroken = cluster.rlsweep(*local)
    job = cluster.launch("submit", file, "--jobs-url", cluster.url, "--out", out)
    until(lambda: job.poll() is not None or cluster.workers(), "the first node")
    brake.touch()
    lose_nodes(cluster, job, Store(out), kinds, chance)
    brake.unlink()
    for run in unbroken, (broken := finished(job)):
        if run.returncode:
            sys.exit(f"A run exited with status {run.returncode}:\n{run.stderr}")
    until(lambda: not cluster.workers(), "the nodes to go")
    both = rlsweep.load(cluster.folder / "unbroken"), rlsweep.load(out)
    wanted, got = (Counter(each.episodes[EPISODE].itertuples(index=False)) for each in both)
    weights = [dict(each.trials[["trial", "fingerprint"]].to_numpy()) for each in both]
    print(
        f"{dict(Counter(kinds))}: {len(cluster.nodes()) - 1} nodes started, "
        f"{broken.stderr.count('restarts from its checkpoint')} restarts of a trial, "
        f"{broken.stderr.count('so it saved first')} of them saved on notice; "
        f"{wanted.total():,} episodes, {(wanted - got).total()} lost, "
        f"{(got - wanted).total()} doubled or new, "
        f"{'the same' if weights[0] == weights[1] else 'OTHER'} last weights"
    )
    return wanted == got and weights[0] == weights[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--losses", type=int, default=20)
    options = parser.parse_args()
    # So that the cluster is ended on SIGTERM too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chance = random.Random(options.seed)
    kinds = [list(NOTICES)[index % len(NOTICES)] for index in range(options.losses)]
    with s3_server() as s3, autoscaling(s3.variables) as cluster:
        s3.wait()
        os.environ.update(s3.variables)
        sound = is_sound(cluster, chance.sample(kinds, len(kinds)), chance)
    print(f"{options.losses} node losses: {'nothing lost or changed' if sound else 'FAILED'}")
    sys.exit(not sound)


if __name__ == "__main__":
    main()
