"""Made-up sweeps, written through the real store.

A made-up learner climbs from 0 to its ``level`` as ``1 - exp(-steps / pace)``. Its time follows
from a cost per step for sampling (shared among workers), learning and sending.
"""

import hashlib
import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import (
    EnvRecord,
    Manifest,
    RunRecord,
    Summary,
    SweepRecord,
    VariantRecord,
)
from rlsweep.results.scores import scores_of, write_score
from rlsweep.results.search import (
    CandidateRecord,
    Finalist,
    SearchRecord,
    write_search,
)
from rlsweep.results.store import Store
from rlsweep.results.summary import training_figures
from rlsweep.results.writer import TrialWriter
from rlsweep.spec.trial import Trial

UPDATES_PER_ROUND = 16
FINAL_EPISODES = 30
MARKUP = """</script><img src=x onerror=alert(1)><!-- {{ 7*7 }} "a" 'b' \\ &amp;"""
PPO_HEALTH = (
    *("entropy", "approx_kl", "clip_fraction", "explained_variance"),
    *("policy_loss", "value_loss", "grad_norm", "lr"),
)


@dataclass(frozen=True)
class Variant:
    name: str
    level: float = 200
    pace: float = 4000
    spread: float = 5
    """The standard deviation of ``level`` over seeds."""
    finals: tuple = ()
    """Each seed's final return, in place of a drawn one."""
    learns_as: str | None = None
    """Variants that share this draw the same numbers, so they are bit-identical."""
    seeds: tuple = (0, 1, 2, 3, 4)
    statuses: dict = field(default_factory=dict)
    group: str | None = None
    swept: dict = field(default_factory=dict)
    env: str = "Toy-v0"
    algorithm: str = "ppo"
    phase: str = "sweep"
    workers: int = 0
    num_envs: int = 12
    steps_per_round: int = 120
    per_worker: bool = False
    steps: int = 24_000
    episodes: int = 240
    target: float | None = 150
    evaluated: bool = True
    outcomes: tuple = ()
    health: bool = False
    """Whether it records the figures of training health that PPO does."""
    sample_s: float = 1e-3
    learn_s: float = 1e-4
    sync_s: float = 2e-6
    startup_s: float = 1
    cores: int = 64
    waits: bool = False
    resumed: bool = False
    summary: dict = field(default_factory=dict)
    """Figures that replace those of each seed's summary."""
    baselines: dict = field(default_factory=dict)
    """By name: a mean return, or a pair of them for validation and test. None is never scored."""
    test_gap: float | None = None
    """If given there is a test env, on which each trial scores this much below its final return."""
    episode_spread: float = 0
    """The standard deviation over final and test episodes. Half of its variance is shared."""
    same_reward: bool = False

    def episodes_of(self, mean, player, split, seed):
        shared, own = (
            np.random.default_rng(int(_hash(who, split, seed), 16)).normal(size=FINAL_EPISODES)
            for who in ("", player)
        )
        returns = mean + self.episode_spread * (shared + own) / math.sqrt(2)
        return [
            {"episode_return": float(r), "episode_length": 100, "trajectory": seed * 1000 + n}
            for n, r in enumerate(returns)
        ]

    @property
    def is_compared(self):
        return bool(self.baselines) or self.test_gap is not None

    @property
    def record(self):
        scale = max(1, self.workers) if self.per_worker else 1
        settings = {
            "env": self.env,
            "algorithm": self.algorithm,
            "steps": self.steps,
            "workers": self.workers,
            "num_envs": self.num_envs,
            "batch_scaling": "per_worker" if self.per_worker else "fixed",
            "params": {
                "steps_per_round": self.steps_per_round,
                "minibatch_size": 30,
                "gamma": 0.99,
            },
        }
        if self.is_compared:
            settings["evaluation"] = {"final_episodes": FINAL_EPISODES}
        if self.same_reward:
            settings["same_reward"] = True
        tested = self.test_gap is not None
        return VariantRecord(
            name=self.name,
            group=self.group,
            swept=self.swept,
            settings=settings,
            env=self.env,
            env_key=_hash(self.env),
            algorithm=self.algorithm,
            workers=self.workers,
            num_envs=self.num_envs * scale,
            steps=self.steps,
            steps_per_round=self.steps_per_round * scale,
            minibatch_size=30 * scale,
            gradient_steps_per_round=UPDATES_PER_ROUND,
            target_return=self.target,
            phase=self.phase,
            baselines={name: _hash(name, mean) for name, mean in self.baselines.items()},
            test_key=_hash(self.env, "test") if tested else "",
            test_episodes=FINAL_EPISODES if tested else 0,
        )

    def seconds_per_step(self):
        envs = self.record.num_envs
        share = math.ceil(envs / max(1, self.workers)) / envs
        if not self.waits:
            share = max(share, 1 / self.cores)
        return {
            "sample": self.sample_s * share,
            "learn": self.learn_s,
            "sync": self.sync_s * self.workers,
        }


def write_sweep(path, variants, *, name="made-up", search=None, records=True, earlier=()):
    """With ``records`` off only summaries are stored, which is quicker and all that tables read."""
    store, trials = Store(path), []
    for variant in variants:
        for seed in variant.seeds:
            trials.append(Trial(trial_id(variant.name, seed), variant.record, seed))
            write_trial(store, variant, seed, records=records)
    store.write_sweep(
        SweepRecord(
            name=name,
            engine="fast",
            experiment=f"name: {name}\nsteps: 24k\n",
            variants=[variant.record for variant in variants],
            trials=trials,
            earlier=list(earlier),
            envs={
                _hash(v.env): EnvRecord(recipe={}, sources=[], random_return=0) for v in variants
            },
            runs=[
                RunRecord(
                    started="2026-01-01T00:00:00Z",
                    versions={"ray": "2.61.0"},
                    hardware={"cores": 64},
                )
            ],
        )
    )
    if search:
        write_search(store, search)
    stored = StoredSweep.open(store)
    write_scores(stored, {variant.name: variant for variant in variants})
    return stored


def write_scores(stored, variants):
    for trial in stored.sweep.trials:
        variant, manifest = variants[trial.variant.name], stored.manifests[trial.id]
        for score in scores_of(trial, manifest):
            if score.baseline is None:
                mean = manifest.summary.best_return - variant.test_gap
            elif isinstance(mean := variant.baselines[score.baseline], tuple):
                mean = mean[score.split == "test"]
            if mean is not None:
                # Not the policy's file, whose name holds the time.
                player = trial.id if score.baseline is None else score.player
                rows = variant.episodes_of(mean, player, score.split, score.seed)
                write_score(stored.store, score, rows)


def trial_id(variant_name, seed):
    return _hash(variant_name, seed)


def write_trial(store, variant, seed, *, records=True):
    status = variant.statuses.get(seed, "finished")
    if status == "pending":
        return
    fingerprint = _hash(variant.learns_as or variant.name, seed)
    rng = np.random.default_rng(int(fingerprint, 16))
    steps = variant.steps if status == "finished" else variant.steps // 3
    costs = variant.seconds_per_step()
    jitter = np.random.default_rng(int(trial_id(variant.name, seed), 16)).normal(1, 0.01)
    step_s = sum(costs.values()) * jitter
    updates = UPDATES_PER_ROUND / variant.record.steps_per_round
    level, pace = rng.normal(variant.level, variant.spread), variant.pace * rng.lognormal(0, 0.05)

    def skill(at):
        return 1 - np.exp(-at / pace)

    at = np.linspace(0, steps, variant.episodes + 1)[1:].astype(int)
    episodes = pd.DataFrame(
        {
            "env_steps": at,
            "wall_time_s": at * step_s,
            "env_index": np.arange(len(at)) % variant.num_envs,
            "episode_return": level * skill(at) + rng.normal(0, 3 * variant.spread, len(at)),
            "episode_length": 100,
            "terminated": True,
        }
    )
    if variant.outcomes:
        failures = rng.choice(variant.outcomes[1:], len(at))
        episodes["outcome"] = np.where(
            rng.random(len(at)) < skill(at), variant.outcomes[0], failures
        )
    marks = np.linspace(0, steps, 11)[1:].astype(int)
    iterations = pd.DataFrame(
        {
            "env_steps": marks,
            "wall_time_s": marks * step_s,
            "gradient_steps": (marks * updates).astype(int),
        }
        | {f"{phase}_time_s": cost * steps / 10 for phase, cost in costs.items()}
    )
    if variant.health:
        at = np.linspace(0, steps, 201)[1:].astype(int)
        iterations = pd.DataFrame(
            {"env_steps": at, "wall_time_s": at * step_s, "gradient_steps": at * updates}
            | {f"{phase}_time_s": cost * steps / len(at) for phase, cost in costs.items()}
            | {name: rng.uniform(0.005, 0.01, len(at)) for name in PPO_HEALTH}
        )
    final = (
        variant.finals[variant.seeds.index(seed)] if variant.finals else level * skill(2 * steps)
    )
    scored = variant.evaluated and status in ("finished", "pruned")
    played = []
    if scored and variant.is_compared:
        played = variant.episodes_of(final, fingerprint, "validation", seed)
        final = float(np.mean([row["episode_return"] for row in played]))
    summary = Summary(
        env_steps=steps,
        gradient_steps=int(steps * updates),
        startup_time_s=variant.startup_s,
        train_time_s=steps * step_s,
        steps_per_s=1 / step_s,
        final_return=final if scored else None,
        best_return=final if scored else None,
        outcomes=dict(zip(variant.outcomes, (0.75, 0.25), strict=False)) if scored else {},
        fingerprint=fingerprint,
        oversubscribed=variant.workers > variant.cores,
        resumed=variant.resumed,
        **{f"{phase}_time_s": cost * jitter * steps for phase, cost in costs.items()},
        **training_figures(episodes, iterations, steps, variant.target),
    )
    error = (
        "Traceback (most recent call last):\nValueError: the arm fell off"
        if status == "failed"
        else None
    )
    fields = {
        "status": status,
        "summary": summary.model_copy(update=variant.summary),
        "error": error,
    }
    if not records and not variant.is_compared:
        store.write_manifest(trial_id(variant.name, seed), Manifest(**fields))
        return
    writer = TrialWriter(store, trial_id(variant.name, seed))
    writer.pending["episodes"] = episodes.to_dict("records")
    writer.pending["iterations"] = iterations.to_dict("records")
    writer.pending["evaluations"] = [
        {
            "env_steps": mark,
            "kind": "periodic",
            "episode_return": level * skill(2 * mark),
            "episode_length": 100,
        }
        for mark in marks
        if variant.evaluated
    ] + [row | {"env_steps": steps, "kind": kind} for kind in ("final", "best") for row in played]
    names = ("last", "best") if variant.is_compared else ("last",)
    writer.commit(policies=dict.fromkeys(names, b"policy"), **fields)


def puzzle():
    """One worker learns, twelve with a grown batch do not, twelve with the batch held do."""
    shared = {"outcomes": ("goal", "miss", "starvation")}
    return [
        Variant("one", group="one", workers=1, num_envs=1, **shared),
        Variant(
            "grown", group="grown", workers=12, num_envs=1, per_worker=True, pace=40_000, **shared
        ),
        Variant("held", group="held", workers=12, **shared),
    ]


def worker_study(counts, **shared):
    return [
        Variant(f"workers={w}", workers=w, swept={"workers": w}, learns_as="all", **shared)
        for w in counts
    ]


def grid(rates, epochs, **shared):
    """The learning rate matters, and is best at 0.001. The epochs do not."""
    return [
        Variant(
            f"ppo lr={lr} num_epochs={n}",
            swept={"params.lr": lr, "params.num_epochs": n},
            level=200 - 40 * math.log10(lr / 0.001) ** 2,
            **shared,
        )
        for lr in rates
        for n in epochs
    ]


def search(winner_level, *, candidates=6, confirmed=True):
    """Variants and the record of a search whose last candidate was pruned with a lucky score."""
    rng = np.random.default_rng(0)
    variants, tried = [], []
    for n in range(candidates):
        values = {
            "params.lr": float(10 ** rng.uniform(-5, -2)),
            "params.hiddens": [64 * (1 + n % 2)],
        }
        pruned = n == candidates - 1
        score = 999 if pruned else 260 - 10 * n
        statuses = dict.fromkeys((0, 1), "pruned") if pruned else {}
        variant = Variant(
            f"candidate-{n:02}",
            level=score,
            seeds=(0, 1),
            swept=values,
            phase="search",
            statuses=statuses,
        )
        variants.append(variant)
        tried.append(
            CandidateRecord(
                number=n,
                variant=variant.name,
                settings=values,
                status="pruned" if pruned else "finished",
                env_steps=variant.steps // 3 if pruned else variant.steps,
                score=score,
            )
        )
    fresh = {"seeds": tuple(range(100, 106)), "phase": "confirm"}
    finalists = [Finalist(variant="baseline", candidate=None, settings={})]
    confirm = [Variant("baseline", level=150, **fresh)]
    for n, level in ((0, winner_level - 20), (1, winner_level)):
        confirm.append(replace(variants[n], name=f"finalist-{n:02}", level=level, **fresh))
        finalists.append(
            Finalist(variant=confirm[-1].name, candidate=n, settings=tried[n].settings)
        )
    record = SearchRecord(
        method="tpe",
        objective="final_return",
        space={
            "params.lr": {"log_uniform": [1e-5, 1e-2]},
            "params.hiddens": {"choice": [[64], [128]]},
        },
        rungs=[8000, 24_000],
        candidates=tried,
        finalists=finalists if confirmed else [],
        winner="finalist-01" if confirmed else None,
    )
    return variants + (confirm if confirmed else []), record


def _hash(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]
