"""Speed beside Stable-Baselines3, RLlib and plain Tune. Run nothing else meanwhile.

``python benchmarks/speed.py [throughput workers trials length]``. See docs/performance.md.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from harness import ROOT, measured, run_chosen, verdict

from rlsweep.sweep.local_ray import driver_environment

REPEATS = 3
STEPS = {"ppo": 102_400, "dqn": 20_000}
RLLIB_STEPS = STEPS | {"dqn": 3000}  # All 20,000 would take it minutes.
PLAIN = {"hiddens": [64, 64], "lr": 1e-3, "normalize_observations": False}
WORKLOADS = {
    "ppo": {
        "algorithm": "ppo",
        "num_envs": 16,
        "params": PLAIN
        | {"steps_per_round": 2048, "minibatch_size": 256, "num_epochs": 4, "activation": "tanh"}
        | {"normalize_rewards": False},
    },
    "dqn": {
        "algorithm": "dqn",
        "num_envs": 4,
        "params": PLAIN
        | {"steps_per_round": 4, "updates_per_step": 0.25, "minibatch_size": 64}
        | {"buffer_size": 50_000, "learning_starts": 1000, "target_update_steps": 500}
        | {"activation": "relu", "double_q": False, "dueling": False, "n_step": 1}
        | {"prioritized": False},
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
    with measured(experiment, "--max-concurrent", "1") as run:
        clock = run.results.iterations.groupby("env_steps")["wall_time_s"].mean()
    if algorithm == "dqn":
        # Timed from its first update, as the peers are.
        skipped = WORKLOADS["dqn"]["params"]["learning_starts"]
    return (steps - skipped) / (clock[steps] - (clock[skipped] if skipped else 0))


def throughput():
    rates = defaultdict(list)
    for _ in range(REPEATS):
        for algorithm in WORKLOADS:
            rates["ours", algorithm].append(our_rate(algorithm))
            for name, steps in ("sb3", STEPS), ("rllib", RLLIB_STEPS):
                rates[name, algorithm].append(peer(f"{name}-{algorithm}", steps[algorithm]))
    for algorithm, name, label, target in [
        ("ppo", "sb3", "Stable-Baselines3", 4),
        ("ppo", "rllib", "RLlib", 10),
        ("dqn", "sb3", "Stable-Baselines3", 6),
        ("dqn", "rllib", "RLlib", 60),
    ]:
        ours, theirs = rates["ours", algorithm], rates[name, algorithm]
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        verdict(
            f"{algorithm.upper()} against {label}",
            f"{median(ratios):.1f} times ({min(ratios):.1f} to {max(ratios):.1f}): "
            f"{median(ours):,.0f} against {median(theirs):,.0f} steps/s",
            f"{target} times",
            median(ratios) >= target,
        )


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
                peaks_mb[scale] = max(peaks_mb.get(scale, 0), run.trial_peak_mb)
            ratios.append(seconds[10] / seconds[1])
        verdict(
            f"{algorithm.upper()} for ten times {steps:,} steps",
            f"{median(ratios):.1f} times the time ({min(ratios):.1f} to {max(ratios):.1f}); "
            f"{peaks_mb[1]:.0f} MB, then {peaks_mb[10]:.0f} MB",
            "11 times; flat",
            median(ratios) <= 11 and peaks_mb[10] <= 1.1 * peaks_mb[1],
        )


if __name__ == "__main__":
    run_chosen({f.__name__: f for f in (throughput, workers, trials, length)})
