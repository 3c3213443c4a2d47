"""Made-up sweeps of a game, written through the real store. Games follow the players' strengths."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from synthetic import Variant, trial_id

from rlsweep.results.frames import StoredSweep
from rlsweep.results.matches import with_panels
from rlsweep.results.records import EnvRecord, Summary, SweepRecord
from rlsweep.results.scores import scores_of, write_score
from rlsweep.results.store import Store
from rlsweep.results.summary import score_figures
from rlsweep.results.writer import TrialWriter
from rlsweep.spec.trial import Trial

STEPS, GAMES = 24_000, 100
RISES = (200, 350, 450, 500, 510, 515, 520, 520, 522, 525)


@dataclass(frozen=True)
class Game:
    """A strength is in logits, with random play at 0."""

    sides: tuple = ("X", "O")
    first_move: float = 0
    """The strength that the first side gains."""
    draws_from: float = 99
    """Two players of this strength or more always draw."""
    stakes: tuple = (1, 1)
    """What the stronger and the weaker player get for a win."""
    roles: tuple = ()

    def play(self, own, other, count, key):
        rng, rows = np.random.default_rng(zlib.crc32(key.encode())), []
        for n in range(count):
            lead = own - other + self.first_move * (-1) ** n
            won = bool(rng.random() < expit(lead))
            sign = 0 if min(own, other) >= self.draws_from else 1 if won else -1
            gain = float(sign * self.stakes[won != (own >= other)])
            row = {"side": self.sides[n % 2], "outcome": ("draw", "win", "loss")[sign]}
            row |= {"episode_return": gain, "margin": 2 * gain, "opponent": "random"}
            rows.append(row | {"episode_length": 9, "trajectory": int(rng.integers(2**30))})
        return rows


def write_game(path, strengths, game=None, *, baselines=None, ratings=RISES, seeds=(0, 1, 2)):
    """``strengths`` and ``baselines`` are by name."""
    game, store, trials = game or Game(), Store(path), []
    rules = {"random": 0, **baselines} if baselines else {}
    for name, strength in strengths.items():
        record = Variant(name, baselines=rules, target=None).record
        settings = record.settings | {"evaluation": {"final_episodes": GAMES}}
        record = record.model_copy(update={"sides": game.sides, "settings": settings})
        for seed in seeds:
            trials.append(Trial(trial_id(name, seed), record, seed))
            _write_trial(store, trials[-1].id, game, strength, ratings)
    roles = [{"name": role, "agents": [a]} for role, a in zip(game.roles, game.sides, strict=False)]
    sweep = SweepRecord(
        name="made-up",
        engine="fast",
        variants=[trial.variant for trial in trials[:: len(seeds)]],
        trials=trials,
        envs={record.env_key: EnvRecord(recipe={"roles": roles}, sources=[], random_return=0)},
    )
    store.write_sweep(sweep)
    stored = StoredSweep.open(store)
    store.write_sweep(sweep := with_panels(stored.sweep, stored.manifests))
    strength_of = strengths | rules
    for trial in sweep.trials:
        for score in scores_of(trial, stored.manifests[trial.id]):
            own = strength_of[score.baseline or trial.variant.name]
            other = strength_of[score.opponent.name] if score.opponent else 0
            # Not the policies' files, whose names hold the time.
            key = f"{score.baseline or trial.id} {score.seed} {other}"
            key += f" {score.opponent.trial}" if score.opponent else ""
            write_score(store, score, game.play(own, other, score.episodes, key))
    return StoredSweep.open(store)


def _write_trial(store, trial, game, strength, ratings):
    marks = np.linspace(0, STEPS, len(ratings) + 1)[1:].astype(int).tolist()
    final = game.play(strength, 0, GAMES, trial)
    at_random = score_figures(game.play(0, 0, GAMES, trial), [])["returns"]
    writer, scale = TrialWriter(store, trial), strength / 3
    # Against itself every game is drawn, as between two good players.
    level = {"env_index": 0, "episode_return": 0.0, "episode_length": 9, "terminated": True}
    writer.pending["episodes"] = [
        level | {"env_steps": at, "wall_time_s": at / 1000, "outcome": "draw"}
        for at in range(100, STEPS + 1, 100)
    ]
    writer.pending["iterations"] = [
        {"env_steps": at, "wall_time_s": at / 1000, "gradient_steps": at // 10} for at in marks
    ]
    writer.pending["evaluations"] = [
        row | {"env_steps": at, "kind": "periodic"}
        for at in marks
        for row in replace(game, draws_from=99).play(strength * at / STEPS, 0, 10, f"{trial}{at}")
    ] + [row | {"env_steps": STEPS, "kind": "final"} for row in final]
    summary = Summary(
        env_steps=STEPS,
        episodes=STEPS // 100,
        fingerprint=trial,
        random_returns=at_random,
        rating=scale * ratings[-1],
        ratings=[(at, scale * rating, 30) for at, rating in zip(marks, ratings, strict=True)],
        **score_figures(final, []),
    )
    policies = dict.fromkeys(["last", "best"], b"policy")
    writer.commit(policies=policies, status="finished", summary=summary)
