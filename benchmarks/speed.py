"""Speed beside Stable-Baselines3, RLlib and plain Tune. Run nothing else meanwhile.

``python benchmarks/speed.py [NAME ...]``, with the names at its end. See docs/performance.md.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from unittest.mock import patch

from harness import ROOT, measured, run_chosen, verdict

import rlsweep
from rlsweep.results.live import LiveWriter
from rlsweep.results.progress import ProgressWriter
from rlsweep.results.throttle import Throttle
from rlsweep.results.writer import TrialWriter
from rlsweep.sweep.driver.launch import driver_environment

REPEATS = int(os.environ.get("REPEATS", 3))
FIRST_RELEASE = "7d577fd"
STEPS = {"ppo": 102_400, "dqn": 20_000}
RLLIB_STEPS = STEPS | {"dqn": 3000}  # All 20,000 would take it minutes.
PLAIN = {"hiddens": [64, 64], "lr": 1e-3, "normalize_observations": False}
PLAIN |= {"normalize_rewards": False}
WORKLOADS = {
    "ppo": {
        "algorithm": "ppo",
        "num_envs": 16,
        "params": PLAIN
        | {"steps_per_round": 2048, "minibatch_size": 256, "num_epochs": 4, "activation": "tanh"}
        | {"gamma": 0.99, "noise_correlation": 0},
    },
    "dqn": {
        "algorithm": "dqn",
        "num_envs": 4,
        "params": PLAIN
        | {"steps_per_round": 4, "updates_per_step": 0.25, "minibatch_size": 64}
        | {"buffer_size": 50_000, "learning_starts": 1000, "target_update_steps": 500}
        | {"activation": "relu", "double_q": False, "dueling": False, "n_step": 1}
        | {"prioritized": False, "td_loss": "huber", "max_hold": None},
    },
}
CARTPOLE = {"env": "CartPole-v1", "evaluation": False, "seeds": 1}
SLOW_SIM = {"imports": str(ROOT / "envs" / "slow_sim.py"), "env": "SlowSim-v0", "evaluation": False}


def peer(name, amount):
    with tempfile.TemporaryDirectory(prefix="rl") as scratch:
        private = driver_environment(Path(scratch), local=True)
        environment = {key: value for key, value in private.items() if "TUNE_" not in key}
        command = [sys.executable, Path(__file__).with_name("peers.py"), name, str(amount)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stdout.rpartition("\nresult ")[2].split()[0])


def our_rate(algorithm):
    """Over five trials, which last about as long as a peer's one and so meet as much noise."""
    steps, skipped = STEPS[algorithm], 0
    experiment = CARTPOLE | WORKLOADS[algorithm] | {"steps": steps, "seeds": 5}
    with measured(experiment, "--in-process") as run:
        clock = run.results.iterations.groupby("env_steps")["wall_time_s"].mean()
    if algorithm == "dqn":
        # Timed from its first update, as the peers are.
        skipped = WORKLOADS["dqn"]["params"]["learning_starts"]
    return (steps - skipped) / (clock[steps] - (clock[skipped] if skipped else 0))


def throughput(peers=("sb3",)):
    rates = defaultdict(list)
    for _ in range(REPEATS):
        for algorithm in WORKLOADS:
            rates["ours", algorithm].append(our_rate(algorithm))
            for name in peers:
                steps = RLLIB_STEPS if name == "rllib" else STEPS
                rates[name, algorithm].append(peer(f"{name}-{algorithm}", steps[algorithm]))
    for algorithm, name, label, target in [
        ("ppo", "sb3", "Stable-Baselines3", 5.5),
        ("ppo", "rllib", "RLlib", 10),
        ("dqn", "sb3", "Stable-Baselines3", 12),
        ("dqn", "rllib", "RLlib", 60),
    ]:
        if name not in peers:
            continue
        work = f"{algorithm.upper()} against {label}"
        compare(work, rates["ours", algorithm], rates[name, algorithm], target)


def rllib():
    throughput(["rllib"])


def compare(work, ours, theirs, target):
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    verdict(
        work,
        f"{median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f}): "
        f"{median(ours):,.0f} against {median(theirs):,.0f} steps/s",
        f"{target} times",
        median(ratios) >= target,
    )


def beside(work, name, experiment, steps, target, skipped=0):
    """``skipped`` is the steps before the first update. The second of two trials is timed."""
    ours, theirs = [], []
    experiment = {"evaluation": False, "seeds": 2, "steps": steps} | experiment
    for _ in range(REPEATS):
        with measured(experiment, "--in-process") as run:
            rows = run.results.iterations
            rows = rows[rows["trial"] == run.results.trials["trial"].iloc[-1]]
        clock = {0: 0.0} | dict(zip(rows["env_steps"], rows["wall_time_s"], strict=True))
        ours.append((steps - skipped) / (clock[steps] - clock[skipped]))
        theirs.append(peer(name, steps))
    compare(work, ours, theirs, target)


def ppo_with(**params):
    return WORKLOADS["ppo"] | {"params": WORKLOADS["ppo"]["params"] | params}


def camera():
    env = {"env": f"{Path(__file__).with_name('workload_envs.py')}:Camera"}
    workload = ppo_with(steps_per_round=512, minibatch_size=128)
    beside("camera PPO against Stable-Baselines3", "sb3-camera", env | workload, 2048, 1.2)


def sac():
    for width, steps, target in (64, 1500, 10), (256, 800, 1.8):
        params = {"hiddens": [width] * 2, "steps_per_round": 1, "n_step": 1, "learning_starts": 500}
        params |= {"minibatch_size": 256, "updates_per_step": 1, "noise_correlation": 0}
        params = PLAIN | params
        experiment = {"env": "Pendulum-v1", "algorithm": "sac", "num_envs": 1, "params": params}
        work = f"SAC with hiddens of {width} against Stable-Baselines3"
        beside(work, f"sb3-sac-{width}", experiment, steps, target, skipped=500)


def masks():
    env = {"env": f"{ROOT / 'envs' / 'scheduler.py'}:Scheduler", "env_config": {"jobs": 8}}
    workload = ppo_with(minibatch_size=128, num_epochs=10) | {"action_mask": True}
    beside("masked PPO against MaskablePPO", "sb3-masks", env | workload, 16_384, 4)


def memory():
    env = {"env": f"{ROOT / 'envs' / 't_maze.py'}:TMaze"}
    work = "recurrent PPO against RecurrentPPO"
    beside(work, "sb3-memory", env | ppo_with(lstm_size=64), 12_288, 1.5)


def network():
    """Each side trains five seeds in one process, with the same Module under the same heads."""
    nets = Path(__file__).with_name("workload_networks.py")
    for name, steps in ("Dense", 16_384), ("Attention", 8192):
        experiment = CARTPOLE | WORKLOADS["ppo"] | {"steps": steps, "seeds": 5}
        ours, theirs = [], []
        for _ in range(REPEATS):
            with measured(experiment | {"network": f"{nets}:{name}"}, "--in-process") as run:
                clock = run.results.iterations.groupby("env_steps")["wall_time_s"].mean()
            ours.append(steps / clock[steps])
            theirs.append(peer(f"sb3-network-{name}", steps))
        compare(f"PPO with the network {name} against Stable-Baselines3", ours, theirs, 1)


def overlap():
    """A step burns about as long as learning from it takes."""
    experiment = SLOW_SIM | ppo_with(num_epochs=40) | {"steps": 20_480}
    with measured(experiment | {"env_config": {"cost_ms": 0}, "seeds": 1}, "--in-process") as run:
        [trial] = run.results.trials.itertuples()
    cost_ms = 1000 * (trial.learn_time_s - trial.sample_time_s) / trial.env_steps
    experiment |= {
        "env_config": {"cost_ms": cost_ms},
        "workers": 1,
        "seeds": REPEATS,
        "steps": 40_960,
    }
    with measured(
        experiment | {"sweep": {"overlap": [False, True]}}, "--max-concurrent", "1"
    ) as run:
        trials = run.results.trials
    on, off = (trials[trials["overlap"] == flag] for flag in (True, False))
    balance = off["sample_time_s"].sum() / off["learn_time_s"].sum()
    work = f"overlap on against off, with sampling {balance:.2f} times learning"
    compare(work, list(on["steps_per_s"]), list(off["steps_per_s"]), 1.7)


def command():
    """From Enter to the end, for one trial."""
    experiment = CARTPOLE | WORKLOADS["ppo"] | {"steps": STEPS["ppo"]}
    shares = defaultdict(list)
    for _ in range(REPEATS):
        started = time.perf_counter()
        peer("sb3-script", STEPS["ppo"])
        theirs = time.perf_counter() - started
        for flags in (), ("--in-process",):
            with measured(experiment, *flags) as run:
                shares[flags].append((run.table_s / theirs, run.seconds / theirs, theirs))
    for flags, found in shares.items():
        table, whole, theirs = map(median, zip(*found, strict=True))
        target = 0.7 if flags else 1.0
        measure = f"{table:.2f} to the table and {whole:.2f} to the end, of {theirs:.1f} s"
        work = f"one PPO trial{' in process' * bool(flags)}, as a share of a script's time"
        verdict(work, measure, target, table <= target)


def start():
    """A one-round trial with 12 workers, here and in the first release."""
    experiment = CARTPOLE | WORKLOADS["ppo"] | {"steps": 2048}
    with tempfile.TemporaryDirectory() as first:
        source = subprocess.check_output(["git", "-C", ROOT, "archive", FIRST_RELEASE, "src"])
        subprocess.run(["tar", "-x", "-C", first], input=source, check=True)
        with measured(experiment | {"workers": 12}, PYTHONPATH=f"{first}/src") as run:
            before = run.seconds
    with measured(experiment | {"workers": 12}) as run:
        measure = f"{run.seconds / before:.2f}: {run.seconds:.1f} s against {before:.1f} s"
        verdict("12 workers, against the first release", measure, 0.5, run.seconds <= before / 2)
    peaks_mb = {}
    for count in (1, 12):
        with measured(experiment | {"workers": count, "steps": 61_440}, whole_memory=True) as run:
            peaks_mb[count] = run.peak_mb
    each_mb = (peaks_mb[12] - peaks_mb[1]) / 11
    verdict("memory for each further worker", f"{each_mb:.0f} MB", "120 MB", each_mb <= 120)


def workers():
    for mode, cost_ms, envs, count, steps, target in [
        ("burn", 1, 16, 2, 6144, 1.75),
        ("wait", 5, 48, 12, 2064, 10),
    ]:
        experiment = SLOW_SIM | {"algorithm": "ppo", "steps": steps, "seeds": REPEATS}
        experiment |= {"env_config": {"mode": mode, "cost_ms": cost_ms}, "num_envs": envs}
        with measured(experiment | {"sweep": {"workers": [1, count]}}) as run:
            rate = run.results.trials.groupby("workers")["steps_per_s"].median()
        verdict(
            f"SlowSim, {mode} {cost_ms} ms, {envs} envs, {count} workers against 1",
            f"{rate[count] / rate[1]:.2f} times: {rate[count]:,.0f} against {rate[1]:,.0f} steps/s",
            f"{target} times",
            rate[count] / rate[1] >= target,
        )


def trials():
    with measured(CARTPOLE | WORKLOADS["ppo"] | {"steps": 2048, "seeds": 40}) as run:
        ours = run.seconds
    started = time.perf_counter()
    if peer("tune", 40) != 40:
        sys.exit("Plain Tune did not finish its 40 trials.")
    theirs = time.perf_counter() - started
    measure = f"1/{theirs / ours:.1f}: {ours:.0f} s against {theirs:.0f} s"
    verdict("40 one-round trials against plain Tune", measure, "1/6", ours <= theirs / 6)


def length():
    for algorithm, steps in [("ppo", 102_400), ("dqn", 25_000)]:
        ratios, peaks_mb = [], {}
        for _ in range(REPEATS):
            seconds = {}
            # Ten short trials last as long as the long one, so both meet as much of the noise.
            for scale, seeds in (1, 10), (10, 1):
                experiment = CARTPOLE | WORKLOADS[algorithm] | {"steps": steps * scale}
                with measured(experiment | {"seeds": seeds}, "--max-concurrent", "1") as run:
                    seconds[scale] = run.results.trials["train_time_s"].mean()
                peaks_mb[scale] = max(peaks_mb.get(scale, 0), run.peak_mb)
            ratios.append(seconds[10] / seconds[1])
        verdict(
            f"{algorithm.upper()} for ten times {steps:,} steps",
            f"{median(ratios):.1f} times the time ({min(ratios):.1f} to {max(ratios):.1f}); "
            f"{peaks_mb[1]:.0f} MB, then {peaks_mb[10]:.0f} MB",
            "11 times; flat",
            median(ratios) <= 11 and peaks_mb[10] <= 1.1 * peaks_mb[1],
        )


def live():
    """The CPU time of showing and saving rows, less that of a trial that only saves them."""
    spent = []

    def timed(owner, name):
        def call(*arguments, **keywords):
            started = time.thread_time()
            method(*arguments, **keywords)
            spent.append(time.thread_time() - started)

        method = getattr(owner, name)
        return patch.object(owner, name, call)

    def train(settings):
        spent.clear()
        with (
            tempfile.TemporaryDirectory() as folder,
            timed(LiveWriter, "_write"),
            timed(LiveWriter, "show"),
            timed(ProgressWriter, "_write"),
            timed(TrialWriter, "commit"),
        ):
            [trial] = rlsweep.run(settings, out=folder, in_process=True).trials.itertuples()
        return trial, sum(spent)

    bandit = f"{Path(__file__).with_name('workload_envs.py')}:Bandit"
    for name, env, steps in ("CartPole", "CartPole-v1", 600_000), ("one step", bandit, 450_000):
        settings = CARTPOLE | WORKLOADS["ppo"] | {"env": env, "steps": steps}
        with patch.object(Throttle, "offer", lambda *arguments: None):
            _, saving_s = train(settings)
        trial, both_s = train(settings)
        share, rate = (both_s - saving_s) / trial.train_time_s, trial.episodes / trial.train_time_s
        measure = (
            f"{share:.2%} of {trial.train_time_s:.0f} s ({both_s:.2f} s against {saving_s:.2f} s), "
            f"at {rate:,.0f} episodes/s"
        )
        verdict(f"live rows of PPO, with episodes of {name}", measure, "2%", share < 0.02)


if __name__ == "__main__":
    learners = (throughput, rllib, camera, sac, masks, memory, network)
    others = (workers, overlap, command, start, trials, length, live)
    run_chosen({f.__name__: f for f in (*learners, *others)})
