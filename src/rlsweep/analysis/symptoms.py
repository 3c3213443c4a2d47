"""What went wrong in one variant's training. docs/diagnosis.md gives each rule.

A rule speaks of single seeds, so here the episodes of a seed are the unit of each test.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from rlsweep.analysis import remedies
from rlsweep.analysis.significance import exceeds
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.analysis.wording import counted, listing, number, percent
from rlsweep.results.trends import PARTS, Moments, Part, Trends

LEAST_EPISODES = 10
Symptom = tuple[str, str] | None
"""What was seen, and what to try."""


@dataclass(frozen=True)
class Seed:
    trial: Row
    trends: Trends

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

    def among(self, hit: list[Seed]) -> str:
        """Which seeds, and whose figures follow."""
        first = f"in seed {hit[0].trial['seed']}"
        return f"in {len(hit)} of {len(self.seeds)} seeds; {first}" if self.seeds[1:] else first

    def floor(self, seed: Seed) -> float:
        """The training return that learning began from."""
        first, random = seed.parts[0].returns.mean, self.result.training_random_return
        return first if random is None else min(first, random)

    def solved(self, seed: Seed) -> bool:
        target, final = self.result.variant.target_return, seed.trial["final_return"]
        on_target = None not in (target, final) and self.result.scored_as_trained
        return (on_target and final >= target) or (seed.trial["success_rate"] or 0) >= 0.95


def no_reward(case: Case) -> Symptom:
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
    episodes = counted(hit[0].trial["episodes"], "training episode")
    return (
        f"{what} ({case.among(hit)}, all {episodes} returned {number(value)}), so it had "
        "nothing to learn from.",
        "Reward progress towards the goal, or start some episodes near it; failing that, try "
        f"{remedies.explore(case.result)}.",
    )


def exploited(case: Case) -> Symptom:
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
    return (
        f"seems to exploit its reward: return rose while success fell ({case.among(hit)}, return "
        f"went from {number(before.returns.mean)} to {number(last.returns.mean)} and success from "
        f"{percent(before.success_rate or 0)} to {percent(last.success_rate or 0)}).",
        "Change the reward so that success pays more than anything that can be repeated. "
        f"`rlsweep evaluate DIR --trial {hit[0].trial['trial']} --checkpoint last --video "
        "run.gif` shows what it does, if the env renders.",
    )


def collapsed(case: Case) -> Symptom:
    def peak(seed: Seed) -> Part:
        return max(seed.parts, key=lambda part: part.returns.mean)

    def fell(seed: Seed) -> bool:
        high, last, final = peak(seed).returns, seed.parts[-1].returns, seed.trends.final
        halfway = (case.floor(seed) + high.mean) / 2
        recovered = case.result.scored_as_trained and final is not None and final.mean > halfway
        start = _random(case.result.training_random_return, seed) or seed.parts[0].returns
        return (
            last.mean < halfway
            and not recovered
            and exceeds(high, last, PARTS)
            and exceeds(high, start, PARTS)
        )

    if not (hit := [s for s in case.seeds if s.parts and not case.solved(s) and fell(s)]):
        return None
    high, last = peak(hit[0]), hit[0].parts[-1]
    return (
        f"learned and then collapsed ({case.among(hit)}, training return reached "
        f"{number(high.returns.mean)} by {high.env_steps:,} steps and ended at "
        f"{number(last.returns.mean)}).",
        f"Try {remedies.smaller_updates(case.result)}. Its best policy, from before the fall, is "
        "saved too.",
    )


def greedy_gap(case: Case) -> Symptom:
    def short(seed: Seed) -> bool:
        trained, final = seed.parts[-1].returns, seed.trends.final
        gain = trained.mean - case.floor(seed)
        # Near a random policy's return, half of the gain is next to nothing.
        learned = seed.rose or gain > trained.variance**0.5
        far = final is not None and final.mean < trained.mean - gain / 2
        return bool(learned and far and final and exceeds(trained, final, len(case.seeds)))

    if not case.result.scored_as_trained:
        return None
    greedy = [seed for seed in case.seeds if case.result.actions_of(seed.trial) == "greedy"]
    if not (hit := [s for s in greedy if s.parts and not case.solved(s) and short(s)]):
        return None
    return (
        f"scores far lower when it always takes its top action (greedy evaluation) than in "
        f"training ({case.among(hit)}, {number(hit[0].trial['final_return'])} against "
        f"{number(hit[0].parts[-1].returns.mean)}).",
        remedies.greedy_gap(case.result),
    )


def no_transfer(case: Case) -> Symptom:
    """It learned the env that it trained on, and shows none of that on the env that scores it."""
    result, random = case.result, case.result.random_return

    def learned(seed: Seed) -> bool:
        start = _random(result.training_random_return, seed)
        return seed.rose or bool(start and exceeds(seed.parts[-1].returns, start, len(case.seeds)))

    def carried_over(seed: Seed) -> bool:
        final, base = seed.trends.final, result.random_play or _random(random, seed)
        return case.solved(seed) or bool(final and base and exceeds(final, base, len(case.seeds)))

    if result.scored_as_trained or random is None:
        return None
    hit = [s for s in case.seeds if s.parts and s.trends.final and learned(s)]
    hit = [seed for seed in hit if not carried_over(seed)]
    if not hit or (any(map(carried_over, case.seeds)) and 2 * len(hit) <= len(case.seeds)):
        return None
    return (
        "learned in training, but that does not carry over to the evaluation env "
        f"({case.among(hit)}, training return rose from {number(case.floor(hit[0]))} to "
        f"{number(hit[0].parts[-1].returns.mean)}, while in evaluation it scores "
        f"{number(hit[0].trial['final_return'])} and random play {number(random)}).",
        "Train on more varied episodes, or on ones more like those of the evaluation env.",
    )


def no_better_than_random(case: Case) -> Symptom:
    result, random = case.result, case.result.random_return
    scored = [(seed, seed.trends.final) for seed in case.seeds if seed.trends.final]
    scored = scored or [(seed, seed.parts[-1].returns) for seed in case.seeds if seed.parts]
    if random is None or not scored or any(map(case.solved, case.seeds)):
        return None
    mean = fmean(score.mean for _, score in scored)
    advice = remedies.nothing_learned(result)
    if all(_stuck(case, seed) for seed in case.seeds) and mean > random:
        # Avoiding penalties beats random play on return, and still does nothing of the task.
        share = percent(fmean(seed.trends.timeout_rate for seed in case.seeds))
        return (
            f"is no better than a random policy at finishing the task: {share} of its final "
            f"episodes ran into the time limit, for a return of {number(mean)} (random play gets "
            f"{number(random)}).",
            advice,
        )
    baselines = [result.random_play or _random(random, seed) or score for seed, score in scored]
    if any(exceeds(score, base) for (_, score), base in zip(scored, baselines, strict=True)):
        return None
    if mean > random and any(seed.rose for seed in case.seeds):
        return None
    return (
        f"is no better than a random policy: it scores {number(mean)} against {number(random)}, "
        "and no seed is significantly above that.",
        advice,
    )


def some_reached(case: Case) -> Symptom:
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

    hit = [str(seed.trial["seed"]) for seed in case.seeds if missed(seed)]
    if target is None or not hit or not (good := sum(map(reached, case.seeds))):
        return None
    return (
        f"reached the target return, {number(target)}, in only {good} of {len(case.seeds)} "
        f"seeds: {'seeds' if hit[1:] else 'seed'} {listing(hit, 6)} ended significantly below it.",
        f"Try {remedies.more_steps(case.result)}, or {remedies.explore(case.result)}.",
    )


def still_improving(case: Case) -> Symptom:
    def rising(seed: Seed) -> bool:
        before, last = _last_stretches(seed)
        gain = last.mean - case.floor(seed)
        return gain > 0 and last.mean - before.mean > gain / 8 and exceeds(last, before)

    hit = [s for s in case.seeds if len(s.parts) > 2 and not case.solved(s) and rising(s)]
    if 2 * len(hit) <= len(case.seeds):
        return None
    before, last = _last_stretches(hit[0])
    return (
        f"was still improving when its {case.result.variant.steps:,} steps ran out "
        f"({case.among(hit)}, training return rose from {number(before.mean)} to "
        f"{number(last.mean)} in the last fifth of the run).",
        f"Try {remedies.more_steps(case.result)}.",
    )


RULES: tuple[Callable[[Case], Symptom], ...] = (
    no_reward,
    exploited,
    collapsed,
    greedy_gap,
    no_transfer,
    no_better_than_random,
    some_reached,
    still_improving,
)


def _stuck(case: Case, seed: Seed) -> bool:
    trends, target = seed.trends, case.result.variant.target_return
    if trends.final is None or trends.timeout_rate < 0.9 or not case.result.scored_as_trained:
        return False
    better = target if target is not None else trends.highest_return
    can_end = trends.terminated or (target is not None and not trends.final.variance)
    return can_end and better is not None and trends.final.mean < min(better, 1e-9)


def _random(mean: float | None, seed: Seed) -> Moments | None:
    """Random play, with the spread of the first training episodes standing in for its own."""
    if mean is None or not seed.parts:
        return None
    return Moments(20, mean, seed.parts[0].returns.variance)


def _successes(part: Part) -> Moments:
    share = part.success_rate or 0
    return Moments(part.returns.n, share, share * (1 - share))


def _last_stretches(seed: Seed) -> tuple[Moments, Moments]:
    """The run's end, and the same length a fifth of the run earlier."""
    return seed.parts[-1 - max(1, len(seed.parts) // 5)].returns, seed.parts[-1].returns
