"""Why a policy scores less in evaluation than in training. docs/diagnosis.md gives each rule."""

from rlsweep.analysis import remedies
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.significance import exceeds
from rlsweep.analysis.symptoms import Case, Seed, random_play
from rlsweep.results.trends import Moments

MORE_TIMEOUTS = 0.25


def loops(case: Case) -> Finding | None:
    """Greedy episodes run into the time limit, which those that explore get out of."""
    result = case.result

    def stuck(seed: Seed) -> bool:
        last, final, timeouts = seed.parts[-1], seed.trends.final, seed.trends.timeout_rate
        if final is None or last.timeout_rate is None or final.mean >= last.returns.mean:
            return False
        # A shorter time limit also ends more episodes, for less return, of a policy that is good.
        if not result.scored_as_trained and final.mean > (result.random_return or 0):
            return False
        shares = _share(final.n, timeouts), _share(last.returns.n, last.timeout_rate)
        return timeouts - last.timeout_rate >= MORE_TIMEOUTS and exceeds(*shares, len(case.seeds))

    # On an env that it never saw, a policy that is lost has overfit.
    scorer = result.variant.settings.get("evaluation") or {}
    if scorer.get("env_config") or scorer.get("wrappers") is not None:
        return None
    greedy = [seed for seed in case.seeds if result.actions_of(seed.trial) == "greedy"]
    if not (hit := [s for s in greedy if s.parts and not case.solved(s) and stuck(s)]):
        return None
    return case.finding(
        "loops",
        "gets stuck in a loop when it always takes its top action ({among}, {timeouts:percent} of "
        "the final episodes ran into the time limit, against {trained:percent} in training).",
        remedies.greedy_gap(result),
        hit,
        timeouts=hit[0].trends.timeout_rate,
        trained=hit[0].parts[-1].timeout_rate,
    )


def greedy_gap(case: Case) -> Finding | None:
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
    return case.finding(
        "greedy_gap",
        "scores far lower when it always takes its top action (greedy evaluation) than in "
        "training ({among}, {final:number} against {trained:number}).",
        remedies.greedy_gap(case.result),
        hit,
        final=hit[0].trial["final_return"],
        trained=hit[0].parts[-1].returns.mean,
    )


def no_transfer(case: Case) -> Finding | None:
    """It learned the env that it trained on, and shows none of that on the env that scores it."""
    result, random = case.result, case.result.random_return

    def learned(seed: Seed) -> bool:
        start = random_play(result.training_random_return, seed)
        return seed.rose or bool(start and exceeds(seed.parts[-1].returns, start, len(case.seeds)))

    def carried_over(seed: Seed) -> bool:
        final, base = seed.trends.final, result.random_play or random_play(random, seed)
        return case.solved(seed) or bool(final and base and exceeds(final, base, len(case.seeds)))

    if result.scored_as_trained or random is None:
        return None
    hit = [s for s in case.seeds if s.parts and s.trends.final and learned(s)]
    hit = [seed for seed in hit if not carried_over(seed)]
    if not hit or (any(map(carried_over, case.seeds)) and 2 * len(hit) <= len(case.seeds)):
        return None
    return case.finding(
        "no_transfer",
        "is overfitting: what it learned does not carry over to the evaluation env ({among}, "
        "training return rose from {first:number} to {last:number}, while in evaluation it scores "
        "{final:number} and random play {random:number}).",
        "Train on more varied episodes, or on ones more like those of the evaluation env.",
        hit,
        first=case.floor(hit[0]),
        last=hit[0].parts[-1].returns.mean,
        final=hit[0].trial["final_return"],
        random=random,
    )


def _share(episodes: int, share: float) -> Moments:
    return Moments(episodes, share, share * (1 - share))
