"""Each kind of finding in a few words, for where there is no room for its evidence."""

from typing import Any

from rlsweep.analysis.findings import Finding
from rlsweep.analysis.games import has_stakes
from rlsweep.analysis.wording import counted, quoted

_SCORE = "{metric:metric} {best:{metric}}"
_GAIN = "{gain.mean:number} per episode"
_OUTCOMES = "RL wins {tally.win:percent}, draws {tally.draw:percent} and loses {tally.loss:percent}"
_AGAINST_OWN = " your own settings, with " + _SCORE + " against {baseline:{metric}}."
BRIEFS = {
    # What puts the table in doubt has no names in it, so that there is always room.
    "failed": "{failed} of {trials:#trial} failed, which flatters the scores.",
    "unfinished": "Of {trials:#trial}, {waiting:list}.",
    "unscored": "Some scores are missing.",
    "unevaluated": "A game without evaluation has no score.",
    "cut_episodes": "Up to {share:percent} of a seed's episodes were cut off.",
    "not_same_reward": "`same_reward: true` looks wrong.",
    "derived_otherwise": "The envs' defaults differ too.",
    "blind_stops": "Candidates were stopped before any had learned.",
    "unlearned_winner": "The winner may not have learned the task.",
    "clear_winner": "{best} wins{among}, with " + _SCORE + ".",
    "tied": "{tied_count} variants tie, with " + _SCORE + ".",
    "undecided": "No clear winner{among}: {best} leads with " + _SCORE + ".",
    "one_seed": "One seed is too few for a verdict.",
    "never_reached": "No seed reached the target return.",
    "beats_baseline": "{best} beats" + _AGAINST_OWN,
    "no_better": "{best} is not significantly better than" + _AGAINST_OWN,
    "untested_winner": "There are too few seeds to compare {best} with your own settings.",
    "baseline_wins": "The search found nothing better than your own settings.",
    "rl_wins": "RL beats {baseline} by " + _GAIN + ".",
    "rl_loses": "{baseline} beats RL by " + _GAIN + ".",
    "rl_ties": "RL and {baseline} tie.",
    "rl_undecided": "No clear winner between RL and {baseline}.",
    "across_envs": "{best.name:quoted} leads across {best.envs} envs.",
    "recommendation": "Use {choice:workers}: {speedup:times} as fast as with "
    "{base.variant.workers}.",
    "grown_batch": "{worst:workers} did worse, most likely from its larger batch.",
    "grown_batch_unproven": "{worst:workers} has a larger batch than {base:workers}.",
    "overlap_lag": "With overlap, {on} ran {speedup:times} as fast.",
    "no_reward": "{who} {no_reward}.",
    "lessons_left": "{who} never reached the curriculum's last lesson.",
    "exploited": "{who} may exploit the reward: return rose while success fell.",
    "collapsed": "{who} learned and then collapsed.",
    "loops": "{who} got stuck in a loop with greedy actions.",
    "flat_curve": "{who} had a flat learning curve.",
    "greedy_gap": "{who} scored far lower with greedy actions than in training.",
    "no_transfer": "{who} overfit: nothing carried over to the evaluation env.",
    "overfitting": "{who} may have overfit the training env.",
    "test_gap": "{who} scored {chosen:number}, but {tested:number} on the test env.",
    "harder_test": "The test env is harder, with no sign of overfitting.",
    "no_better_than_random": "{who} did no better than a random policy.",
    "even_with_random": "{who} did no better than random play.",
    "large_updates": "{who} took updates that are too large.",
    "entropy_collapsed": "{who} stopped exploring early.",
    "some_reached": "{variant} reached the target in only {reached} of {total} seeds.",
    "still_improving": "The steps ran out with {who} still improving.",
    "identical_episodes": "{who} played the same episode every time.",
    "split_seeds": "In {variant}, {low} of {total} seeds scored far below the rest.",
    "no_episodes": "In some seeds no training episode ended.",
}
_ROLES = {"{best}": "the leader", "{who}": "a variant", "{variant}": "a variant"}
IN_GAMES = {
    "rl_wins": "RL beats {baseline}: ",
    "rl_loses": "{baseline} beats RL: ",
    "rl_ties": "RL and {baseline} tie: ",
    "rl_undecided": "No clear winner against {baseline}: ",
}


def brief(finding: Finding, named: bool = True) -> str:
    """A kind that is short already has no other form. Variants' names may be too long to give."""
    figures, template = finding.figures, BRIEFS.get(finding.kind)
    if "tally" in figures and finding.kind in IN_GAMES:
        stakes = has_stakes([figures["best"]])
        template = IN_GAMES[finding.kind]
        template += "RL's mean return is {tally.mean_return:number}." if stakes else _OUTCOMES + "."
    if finding.kind == "recommendation" and figures["choice"] is figures["base"]:
        template = "More workers do not help {base:workers}."
    if template is None:
        return finding.text
    for name, role in () if named else _ROLES.items():
        template = template.replace(name, role)
    return finding.reworded(template[0].upper() + template[1:], **_derived(figures))


def _derived(figures: dict[str, Any]) -> dict[str, Any]:
    who = quoted(figures["variant"].name) if "variant" in figures else ""
    if others := figures.get("others") if who else None:
        who += f" and {counted(len(others), 'other')}"
    elif 0 < figures.get("hit", 0) < figures.get("total", 0):
        who += f", in {figures['hit']} of {figures['total']} seeds,"
    no_reward = (
        "got the same return in every episode" if figures.get("value") else "never saw a reward"
    )
    return {"who": who, "no_reward": no_reward, "tied_count": len(figures.get("tied", ()))}
