"""What went wrong in one variant's training. docs/diagnosis.md gives each rule.

A rule speaks of single seeds, so here the episodes of a seed are the unit of each test.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.analysis import remedies
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.significance import exceeds
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.results.trends import PARTS, Moments, Part, Trends

LEAST_EPISODES = 10


@dataclass(frozen=True)
class Seed:
    trial: Row
    trends: Trends
    lessons: Sequence[tuple[int, str]] = ()
    ratings: Sequence[tuple[int, float, float]] = ()

    @property
    def parts(self) -> list[Part]:
        return self.trends.parts

    @property
    def rose(self) -> bool:
        return len(self.parts) > 1 and exceeds(self.parts[-1].returns, self.parts[0].returns)


@dataclass(frozen=True)
class Case:
    result: VariantResults
    seeds: list[Seed]
    baselines: Sequence[VariantResults] = ()

    def finding(
        self,
        kind: str,
        text: str,
        advice: str | Sequence[str],
        hit: Sequence[Seed] = (),
        /,
        **figures: Any,
    ) -> Finding:
        """``text`` follows the variant's name. Figures are of the first seed that is ``hit``."""
        among = "in {hit} of {total} seeds; " * (len(self.seeds) > 1) + "in seed {seeds[0]}"
        text = "{variant} " + text.replace("{among}", among)
        figures |= {"seeds": [seed.trial["seed"] for seed in hit], "hit": len(hit)}
        return Finding(kind, text, advice, variant=self.result, total=len(self.seeds), **figures)

    def floor(self, seed: Seed) -> float:
        """The training return that learning began from."""
        first, random = seed.parts[0].returns.mean, self.result.training_random_return
        return first if random is None else min(first, random)

    def solved(self, seed: Seed) -> bool:
        target, final = self.result.variant.target_return, seed.trial["final_return"]
        on_target = None not in (target, final) and self.result.scored_as_trained
        return (on_target and final >= target) or (seed.trial["success_rate"] or 0) >= 0.95


def no_reward(case: Case) -> Finding | None:
    hit = [
        seed
        for seed in case.seeds
        if seed.trial["episodes"] >= LEAST_EPISODES
        and seed.trends.lowest_return is not None
        and seed.trends.lowest_return == seed.trends.highest_return
        and not case.solved(seed)
    ]
    if not hit:
        return None
    value = hit[0].trends.lowest_return or 0.0
    what = "got the same return in every episode" if value else "never saw a reward"
    return case.finding(
        "no_reward",
        what + " ({among}, all {episodes:#training episode} returned {value:number}), so it had "
        "nothing to learn from.",
        remedies.no_reward(case.result, case.baselines, value),
        hit,
        episodes=hit[0].trial["episodes"],
        value=value,
    )


def lessons_left(case: Case) -> Finding | None:
    hit = [seed for seed in case.seeds if seed.lessons and seed.trial["last_lesson_at"] is None]
    if not hit:
        return None
    return case.finding(
        "lessons_left",
        "never reached the last lesson of its curriculum ({among}, it was in lesson {number}, "
        "{lesson}, from step {began:,} to the end). It is scored on the last lesson all the same, "
        "and has no train return.",
        remedies.lessons_left(case.result),
        hit,
        number=len(hit[0].lessons),
        began=hit[0].lessons[-1][0],
        lesson=hit[0].lessons[-1][1],
    )


def exploited(case: Case) -> Finding | None:
    def top(seed: Seed) -> Part:
        return max(seed.parts, key=lambda part: part.success_rate or 0)

    def fell(seed: Seed) -> bool:
        before, last = top(seed), seed.parts[-1]
        high = before.success_rate or 0
        low = max(last.success_rate or 0, seed.trial["success_rate"] or 0)
        return (
            low < max(high / 2, high - 0.25)
            and exceeds(_successes(before), _successes(last), PARTS)
            and exceeds(last.returns, before.returns)
        )

    if not (hit := [seed for seed in case.seeds if seed.parts and fell(seed)]):
        return None
    before, last = top(hit[0]), hit[0].parts[-1]
    return case.finding(
        "exploited",
        "seems to exploit its reward: return rose while success fell ({among}, return went from "
        "{returns[0]:number} to {returns[1]:number} and success from {success[0]:percent} to "
        "{success[1]:percent}).",
        [
            "Change the reward so that success pays more than anything that can be repeated.",
            f"`rlsweep evaluate DIR --trial {hit[0].trial['trial']} --checkpoint last --video "
            "run.gif` shows what it does, if the env renders.",
        ],
        hit,
        returns=(before.returns.mean, last.returns.mean),
        success=(before.success_rate or 0, last.success_rate or 0),
    )


def collapsed(case: Case) -> Finding | None:
    def peak(seed: Seed) -> Part:
        return max(seed.parts, key=lambda part: part.returns.mean)

    def fell(seed: Seed) -> bool:
        high, last, final = peak(seed).returns, seed.parts[-1].returns, seed.trends.final
        halfway = (case.floor(seed) + high.mean) / 2
        recovered = case.result.scored_as_trained and final is not None and final.mean > halfway
        start = random_play(case.result.training_random_return, seed) or seed.parts[0].returns
        return (
            last.mean < halfway
            and not recovered
            and exceeds(high, last, PARTS)
            and exceeds(high, start, PARTS)
        )

    if not (hit := [s for s in case.seeds if s.parts and not case.solved(s) and fell(s)]):
        return None
    return case.finding(
        "collapsed",
        "learned and then collapsed ({among}, training return reached {peak.returns.mean:number} "
        "by {peak.env_steps:,} steps and ended at {last:number}).",
        [
            f"Try {remedies.smaller_updates(case.result)}.",
            "Its best policy, from before the fall, is saved too.",
        ],
        hit,
        peak=peak(hit[0]),
        last=hit[0].parts[-1].returns.mean,
    )


def flat_curve(case: Case) -> Finding | None:
    """An untrained network's top action can beat random play by luck, so this goes by training."""
    result = case.result

    def flat(seed: Seed) -> bool:
        last, start = seed.parts[-1].returns, random_play(result.training_random_return, seed)
        # Short episodes end first, so even an untrained policy's return may rise a little.
        spread = max(last.variance, seed.parts[0].returns.variance) ** 0.5
        return bool(start and last.mean - case.floor(seed) <= spread and not exceeds(last, start))

    # Exploration can hide what an off-policy learner has learned.
    if ALGORITHMS[result.variant.algorithm].off_policy and not remedies.larger_updates(result):
        return None
    if not all(len(seed.parts) > 1 and not case.solved(seed) and flat(seed) for seed in case.seeds):
        return None
    return case.finding(
        "flat_curve",
        "has a flat learning curve ({among}, training return went from {first:number} to "
        "{last:number}, and random play gets {random:number}), so its score may be luck.",
        remedies.nothing_learned(result),
        case.seeds,
        first=case.seeds[0].parts[0].returns.mean,
        last=case.seeds[0].parts[-1].returns.mean,
        random=result.training_random_return,
    )


def no_better_than_random(case: Case) -> Finding | None:
    result, random = case.result, case.result.random_return
    scored = [(seed, seed.trends.final) for seed in case.seeds if seed.trends.final]
    scored = scored or [(seed, seed.parts[-1].returns) for seed in case.seeds if seed.parts]
    if random is None or not scored or any(map(case.solved, case.seeds)):
        return None
    mean = fmean(score.mean for _, score in scored)
    advice = remedies.nothing_learned(result)
    if all(_stuck(case, seed) for seed in case.seeds) and mean > random:
        # Avoiding penalties beats random play on return, and still does nothing of the task.
        return case.finding(
            "no_better_than_random",
            "is no better than a random policy at finishing the task: {timeouts:percent} of its "
            "final episodes ran into the time limit, for a return of {mean:number} (random play "
            "gets {random:number}).",
            advice,
            timeouts=fmean(seed.trends.timeout_rate for seed in case.seeds),
            mean=mean,
            random=random,
        )
    baselines = [result.random_play or random_play(random, seed) or score for seed, score in scored]
    if any(exceeds(score, base) for (_, score), base in zip(scored, baselines, strict=True)):
        return None
    if mean > random and any(seed.rose for seed in case.seeds):
        return None
    text = "is no better than a random policy: it scores {mean:number} against {random:number}, "
    text += "and no seed is significantly above that."
    return case.finding("no_better_than_random", text, advice, mean=mean, random=random)


def some_reached(case: Case) -> Finding | None:
    target = case.result.variant.target_return

    def missed(seed: Seed) -> bool:
        final = seed.trends.final if case.result.scored_as_trained else None
        score = final or (seed.parts[-1].returns if seed.parts else None)
        if target is None or score is None or seed.trial["steps_to_target"] is not None:
            return False
        return exceeds(Moments(score.n, target, 0.0), score)

    def reached(seed: Seed) -> bool:
        final = seed.trial["final_return"] if case.result.scored_as_trained else None
        return seed.trial["steps_to_target"] is not None or (final is not None and final >= target)

    hit = [seed for seed in case.seeds if missed(seed)]
    if target is None or not hit or not (good := sum(map(reached, case.seeds))):
        return None
    return case.finding(
        "some_reached",
        "reached the target return, {target:number}, in only {reached} of {total} seeds: "
        + ("seeds" if hit[1:] else "seed")
        + " {seeds:list} ended significantly below it.",
        f"Try {remedies.more_steps(case.result)}, or {remedies.explore(case.result)}.",
        hit,
        target=target,
        reached=good,
    )


def still_improving(case: Case) -> Finding | None:
    def rising(seed: Seed) -> bool:
        before, last = _last_parts(seed)
        gain = last.mean - case.floor(seed)
        return gain > 0 and last.mean - before.mean > gain / 8 and exceeds(last, before)

    hit = [s for s in case.seeds if len(s.parts) > 2 and not case.solved(s) and rising(s)]
    if 2 * len(hit) <= len(case.seeds):
        return None
    before, last = _last_parts(hit[0])
    return case.finding(
        "still_improving",
        "was still improving when its {steps:,} steps ran out ({among}, training return rose from "
        "{before:number} to {last:number} in the last fifth of the run).",
        f"Try {remedies.more_steps(case.result)}.",
        hit,
        steps=case.result.variant.steps,
        before=before.mean,
        last=last.mean,
    )


def _stuck(case: Case, seed: Seed) -> bool:
    trends, target = seed.trends, case.result.variant.target_return
    if trends.final is None or trends.timeout_rate < 0.9 or not case.result.scored_as_trained:
        return False
    better = target if target is not None else trends.highest_return
    can_end = trends.terminated or (target is not None and not trends.final.variance)
    return can_end and better is not None and trends.final.mean < min(better, 1e-9)


def random_play(mean: float | None, seed: Seed) -> Moments | None:
    """Random play, with the spread of the first training episodes standing in for its own."""
    if mean is None or not seed.parts:
        return None
    return Moments(20, mean, seed.parts[0].returns.variance)


def _successes(part: Part) -> Moments:
    share = part.success_rate or 0
    return Moments(part.returns.n, share, share * (1 - share))


def _last_parts(seed: Seed) -> tuple[Moments, Moments]:
    """The run's end, and the same length a fifth of the run earlier."""
    return seed.parts[-1 - max(1, len(seed.parts) // 5)].returns, seed.parts[-1].returns
