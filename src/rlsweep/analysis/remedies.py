"""Settings to try, worked out from a variant's own. Each can be pasted into its experiment file."""

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.analysis.variants import VariantResults
from rlsweep.analysis.wording import setting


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
        epsilon = settings.get("params.epsilon", 0.05)
        last = epsilon[-1][1] if isinstance(epsilon, list) else epsilon
        change = f"params.epsilon: [[0, 1], [{result.variant.steps}, {max(0.1, last):g}]]"
    else:
        correlation = settings.get("params.noise_correlation", 0)
        change = f"params.noise_correlation: {max(0.9, (1 + correlation) / 2):g}"
    return f"more exploration, `{change}`"


def nothing_learned(result: VariantResults) -> str:
    """Inputs and rewards of the wrong scale stop learning, however long it runs."""
    keys = ("params.normalize_observations", "params.normalize_rewards")
    # One that was derived is off for a reason.
    chosen = (key for key in keys if key not in result.variant.reasons)
    off = [f"`{key}: true`" for key in chosen if result.settings.get(key) is False]
    first = f"{' and '.join(off)}; failing that, " if off else ""
    return f"Try {first}{more_steps(result)}, or {explore(result)}."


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
