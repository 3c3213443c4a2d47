"""How well, and how soon, the defaults learn: ``python benchmarks/defaults.py [TASK ...]``.

It trains each task with nothing set but the env, the algorithm and the steps, and compares the last
policy with the tuned score in tasks.py. With --time it measures the time to that score instead,
beside Stable-Baselines3 with the Zoo's settings.
"""

import argparse
import io
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import closing, redirect_stderr
from dataclasses import replace
from itertools import takewhile
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median

from harness import measured
from tasks import SET_ASIDE, TASKS, TUNING
from zoo import TUNED

from rlsweep import api
from rlsweep.envs.loading.probe import play
from rlsweep.envs.watchdog import Watch
from rlsweep.running import prepare
from rlsweep.sweep.options import RunOptions
from rlsweep.sweep.progress import Display
from rlsweep.sweep.run import run_sweep

EPISODES, EVALUATIONS = 20, 10
NOTHING_LEARNED, NEARLY = 0.25, 0.95
"""Shares of the way to the tuned score, from the better of random play and doing nothing."""


def random_return(plan):
    """Of legal actions. The check's own figure is missing wherever the machine is slow."""
    resolved, watch = plan.resolved(plan.variants[0]), Watch(60)
    with closing(resolved.make()) as env:
        calls = play(env, watch, resolved.observations, resolved.actions)
        total = sum(call[2] for call in takewhile(lambda call: call[0] < EPISODES, calls))
    watch.stop()
    return total / EPISODES


def train(task, seeds, sets):
    """In this process, with no report. Gives random play's return, each seed's, and the time."""
    started = time.process_time()
    evaluation = {"every": task.steps, "episodes": 5, "final_episodes": EPISODES}
    with tempfile.TemporaryDirectory() as out, redirect_stderr(io.StringIO()) as log:
        experiment = task.experiment(seeds=seeds, evaluation=evaluation)
        plan, store = prepare(experiment, sets, out, in_process=True)
        plan = plan.checked()
        if run_sweep(plan, store, RunOptions(in_process=True), Display()).failed:
            raise RuntimeError(log.getvalue())
        returns = list(api.load(out).trials["final_return"])
    return random_return(plan), returns, time.process_time() - started


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


def thousands(steps):
    return f"{steps / 1e6:g}M" if steps >= 1e6 else f"{steps / 1e3:g}k"


def scores(tasks, seeds, sets, processes):
    heading("task", "random", "tuned (steps)", "our steps", "ours", "worst seed", "share", "CPU s")
    shares = {}
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        running = {pool.submit(train, task, seeds, sets): name for name, task in tasks.items()}
        for done in as_completed(running):
            task = tasks[name := running[done]]
            if error := done.exception():
                print(f"{name} failed, and counts as having learned nothing: {error}")
                shares[name] = 0.0
                continue
            random, returns, seconds = done.result()
            floor = max(random, task.idle)
            shares[name] = share = (fmean(returns) - floor) / (task.score - floor)
            row(
                name + " (set aside)" * (name in SET_ASIDE),
                f"{random:.4g}" + f" (idle {task.idle})" * (task.idle > random),
                f"{task.score:g}" + (f" ({thousands(task.zoo_steps)})" if task.zoo_steps else ""),
                thousands(task.steps),
                f"{fmean(returns):.4g}",
                f"{min(returns):.4g}",
                f"{share:.0%}" + " (nothing learned)" * (share < NOTHING_LEARNED),
                f"{seconds / len(seeds):.0f}",
            )
    print()
    for title, names in [("Tuning", TUNING), ("Set aside", SET_ASIDE), ("All", TASKS)]:
        if found := [share for name, share in shares.items() if name in names]:
            nothing = sum(share < NOTHING_LEARNED for share in found)
            print(f"{title}: median share {median(found):.0%};", end=" ")
            print(f"nothing learned on {nothing} of {len(found)}.")


def our_curve(task, seed, every, flags):
    """Each evaluation's return, with the command's time less that of the later steps."""
    evaluation = {"every": every, "episodes": EPISODES, "final_episodes": 1, "greedy": True}
    with measured(task.experiment(seeds=[seed], evaluation=evaluation), *flags) as run:
        trial, episodes = run.results.trials.iloc[0], run.results.evaluations
        iterations = run.results.iterations
    s_a_step = trial["eval_time_s"] / episodes["episode_length"].sum()
    periodic = episodes[episodes["kind"] == "periodic"]
    for steps, score in periodic.groupby("env_steps")["episode_return"].mean().items():
        trained_s = iterations["wall_time_s"][iterations["env_steps"] >= steps].min()
        later_s = iterations["wall_time_s"].max() - trained_s
        later_s += s_a_step * periodic["episode_length"][periodic["env_steps"] > steps].sum()
        yield run.seconds - later_s, score


def zoo_curve(name, steps, seed, every):
    """As ``our_curve``."""
    script = [sys.executable, "-W", "ignore", Path(__file__).with_name("zoo.py"), name]
    command, started = [*script, *map(str, (seed, steps, every, EPISODES))], time.time()
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    ended = time.time()
    *points, (trained, _) = (map(float, line.split()) for line in lines.splitlines())
    return [(ended - started - (trained - at), score) for at, score in points]


def seconds_to(score, curves):
    """The median over seeds. One that never gets there takes for ever."""
    return median(next((s for s, found in c if found >= score), math.inf) for c in curves)


def times(tasks, seeds, scale, flags):
    heading("task", "return", "ours", "Stable-Baselines3", "share of its time")
    ratios = {NEARLY: [], 1.0: []}
    for name, task in tasks.items():
        with tempfile.TemporaryDirectory() as out:
            floor = max(random_return(prepare(task.experiment(), None, out)[0]), task.idle)
        every, zoo_steps = task.steps // EVALUATIONS, round(task.zoo_steps * scale)
        ours = [list(our_curve(task, seed, every, flags)) for seed in seeds]
        theirs = [zoo_curve(name, zoo_steps, seed, every) for seed in seeds]
        for share, found in ratios.items():
            score = task.score - (1 - share) * (task.score - floor)
            pair = seconds_to(score, ours), seconds_to(score, theirs)
            if min(pair) < math.inf:
                found.append(pair[0] / pair[1])
            row(
                name,
                f"{score:.4g} ({share:.0%})",
                *("never" if s == math.inf else f"{s:.1f} s" for s in pair),
                f"{found[-1]:.2f}" if max(pair) < math.inf else "",
            )
    print()
    for share, found in ratios.items():
        if found:
            print(f"To {share:.0%} of the way: a median of {median(found):.2f} of its time", end="")
            print(f" on the {len(found)} tasks where either side got there.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", nargs="*", help=f"tuning, set-aside, or some of {', '.join(TASKS)}"
    )
    parser.add_argument("--time", action="store_true", help="time whole commands, one at a time")
    parser.add_argument("--in-process", action="store_true", help="with --time: start no Ray")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0, help="tune on seeds from 100")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every budget")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="to try")
    given = parser.parse_args()
    known = TUNED if given.time else TASKS
    sets = {"tuning": TUNING, "set-aside": SET_ASIDE} | {name: [name] for name in known}
    if unknown := set(given.tasks) - set(sets):
        parser.error(f"No task {', '.join(unknown)}. Choose from {', '.join(sets)}.")
    names = [name for word in given.tasks for name in sets[word] if name in known] or known
    tasks = {n: replace(TASKS[n], steps=round(TASKS[n].steps * given.scale)) for n in names}
    seeds = list(range(given.first_seed, given.first_seed + given.seeds))
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    if given.time:
        flags = [f"--set={setting}" for setting in given.set] + ["--in-process"] * given.in_process
        times(tasks, seeds, given.scale, flags)
    else:
        scores(tasks, seeds, given.set, given.processes)


if __name__ == "__main__":
    main()
