"""Settings to try, worked out from a variant's own. Each can be pasted into its experiment file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlsweep.algorithms.registry import ALGORITHMS, off_policy_choices
from rlsweep.analysis.variants import VariantResults
from rlsweep.analysis.wording import listing, quoted, setting

USUAL_LR = 3e-4
TINY_LR = 1e-5


def more_steps(result: VariantResults) -> str:
    return f"longer training, `steps: {2 * result.variant.steps}`"


def smaller_updates(result: VariantResults) -> str:
    """A third of the learning rate, or of each value of its schedule."""
    lr = result.settings.get("params.lr", 1e-3)

    def third(value: float) -> float:
        return float(f"{value / 3:.2g}")

    lower = [[at, third(value)] for at, value in lr] if isinstance(lr, list) else third(lr)
    return f"a lower learning rate, `params.lr: {setting(lower)}`"


def explore(result: VariantResults) -> str:
    settings, takes = result.settings, ALGORITHMS[result.variant.algorithm].params.model_fields
    if "entropy_coeff" in takes:
        coefficient = settings.get("params.entropy_coeff", 0)
        if isinstance(coefficient, list):
            coefficient = max(value for _, value in coefficient)
        change = f"params.entropy_coeff: {max(0.01, 2 * coefficient):g}"
    elif "epsilon" in takes:
        epsilon = _more_epsilon(settings.get("params.epsilon", 0.05), result.variant.steps)
        change = f"params.epsilon: {epsilon}"
    else:
        correlation = settings.get("params.noise_correlation", 0)
        change = f"params.noise_correlation: {max(0.9, (1 + correlation) / 2):g}"
    return f"more exploration, `{change}`"


def _more_epsilon(epsilon: Any, steps: int) -> str:
    """A fall over the whole run or, if that would be less at any step, twice the epsilon."""
    points = epsilon if isinstance(epsilon, list) else [[0, epsilon]]
    last = max(0.1, points[-1][1])
    slower: list[Any] = [[0, 1], [steps, last]]
    at = [0, steps, *(step for step, _ in points if step < steps)]
    rises = np.interp(at, *np.transpose(slower)) - np.interp(at, *np.transpose(points))
    if min(rises) < -1e-9 or max(rises) < 1e-9:
        slower = [[step, min(1, max(0.1, 2 * value))] for step, value in points]
    return f"[{', '.join(f'[{step}, {value:g}]' for step, value in slower)}]"


def larger_updates(result: VariantResults) -> str | None:
    """Where the learning rate is too low for anything to be learned."""
    lr = result.settings.get("params.lr", USUAL_LR)
    peak = max(value for _, value in lr) if isinstance(lr, list) else lr
    return f"a higher learning rate, `params.lr: {USUAL_LR}`" if peak <= TINY_LR else None


def no_reward(
    result: VariantResults, baselines: Sequence[VariantResults], value: float
) -> list[str]:
    """The help that fits, less any that is in use. ``value`` is what every episode returned."""
    settings, facts = result.variant.settings, _facts(result)
    wanted = not settings.get("demonstrations")
    rule = _better_baseline(result, baselines, value) if wanted else None
    # What is known to be at hand comes first.
    helps = [_hindsight(result, facts), rule, f"reward progress, or try {explore(result)}"]
    if wanted and not rule:
        helps.append("start from an expert's function or recorded episodes, with `demonstrations:`")
    if settings.get("curriculum"):
        helps.append("make the first lesson easier")
    else:
        options = facts.get("numeric_options", {})
        own = [f"{name} (now {now:g})" for name, now in options.items()]
        helps.append(
            f"begin easier, with a `curriculum:` of the env's {listing(own, 4)}"
            if options
            else "give the env an attribute that makes it easier, for a `curriculum:` to set"
        )
    first, *others = filter(None, helps)
    return list(map(_sentence, [first, *(f"or {other}" for other in others)]))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _hindsight(result: VariantResults, facts: dict[str, Any]) -> str | None:
    if not facts.get("is_goal_env") or result.settings.get("params.hindsight"):
        return None
    if why := result.variant.reasons.get("params.hindsight"):
        return f"mend the env for hindsight replay, which is off since {why}"
    change = "params.hindsight: true"
    if "params.hindsight" not in result.settings:
        if not (able := off_policy_choices(facts["action_kind"])):
            return None
        change = f"algorithm: {able[0]}"
    return f"it is a goal env, so use hindsight replay, with `{change}`"


def _better_baseline(
    result: VariantResults, baselines: Sequence[VariantResults], value: float
) -> str | None:
    sources = result.variant.settings.get("baselines") or {}
    for baseline in baselines:
        source, score = sources.get(baseline.name), baseline.mean("final_return")
        if isinstance(source, str) and ".py:" in source and score is not None and score > value:
            name = quoted(baseline.name)
            return f"start from the baseline {name}, which does better: `demonstrations: {source}`"
    return None


def lessons_left(result: VariantResults) -> str:
    if "lessons" not in result.variant.settings["curriculum"]:
        return "End the schedule earlier, such as at 80% of the steps."
    return f"Try {more_steps(result)}, a smaller step between lessons, or a lower mark."


def _facts(result: VariantResults) -> dict[str, Any]:
    env = result.records and result.records.stored.sweep.envs.get(result.variant.env_key)
    return dict(env.recipe.get("facts", {})) if env else {}


def nothing_learned(result: VariantResults) -> list[str]:
    """Inputs and rewards of the wrong scale stop learning, however long it runs."""
    keys = ["params.normalize_observations", "params.normalize_rewards"]
    if result.settings.get("network"):  # It gets its observations as they are.
        keys = keys[1:]
    # One that was derived is off for a reason.
    chosen = (key for key in keys if key not in result.variant.reasons)
    off = [f"`{key}: true`" for key in chosen if result.settings.get(key) is False]
    first = f"{' and '.join(off)}; failing that, " if off else ""
    advice = f"{first}{more_steps(result)}, or {explore(result)}."
    higher = larger_updates(result)
    # Random play meets a goal now and then, which is too seldom to learn from.
    helps = [higher and f"try {higher}", _hindsight(result, _facts(result))]
    if (curriculum := result.variant.settings.get("curriculum")) and "lessons" not in curriculum:
        helps.append("the schedule may outrun the policy; `curriculum.lessons` waits for it")
    causes = [_sentence(text) for text in helps if text]
    return [*causes, f"{'Or try' if causes else 'Try'} {advice}"]


def greedy_gap(result: VariantResults) -> str:
    # Under `auto`, sampling was tried, and did no better.
    if result.variant.greedy is True and ALGORITHMS[result.variant.algorithm].stochastic:
        return (
            "The policy relies on its randomness. If it may act randomly once deployed, set "
            f"`evaluation.greedy: auto`; if not, try {more_steps(result)}."
        )
    return (
        "Without exploration the policy gets stuck, or its last updates spoiled it. Check that "
        f"the observation tells states apart, and try {smaller_updates(result)}."
    )
