"""What must be known before the table's figures are believed."""

from collections import Counter
from collections.abc import Iterator

from rlsweep.analysis.findings import Finding
from rlsweep.analysis.significance import exceeds
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults, distinct, grouped
from rlsweep.analysis.wording import listing, quoted, score
from rlsweep.redaction import masked_text
from rlsweep.results.lease import in_use
from rlsweep.results.scores import Score
from rlsweep.spec.metrics import RETURNS, TIMINGS

MOST_SPLITS = 2


def caveats(table: Table) -> list[Finding]:
    return [
        *episode_caveats(table),
        *_not_the_same_reward(table),
        *_unscored(table),
        *_unevaluated_games(table),
        *_split_seeds(table),
        *_unlearned_search(table),
        *_identical(table),
        *_inexact(table),
        *_incomplete(table),
        *_chosen_algorithms(table),
        *_derived_otherwise(table),
    ]


def env_warnings(table: Table) -> list[Finding]:
    """What ``check`` said of the envs before training."""
    sweep = table.stored.sweep
    keys = dict.fromkeys(key for v in sweep.variants for key in (v.env_key, v.scoring_env_key))
    said = dict.fromkeys(w for key in keys if key in sweep.envs for w in sweep.envs[key].warnings)
    parts = (warning.partition("\n") for warning in said)
    return [Finding("env_warning", "{said}", advice.strip(), said=s) for s, _, advice in parts]


def episode_caveats(table: Table) -> list[Finding]:
    return [*_cut_episodes(table.results), *_no_episodes(table.results)]


def _unscored(table: Table) -> Iterator[Finding]:
    def name(score: Score) -> str:
        if score.opponent:
            return "the matches" if score.opponent.trial else quoted(score.opponent.name)
        return quoted(score.baseline) if score.baseline else "the test env"

    if names := sorted({name(missing) for missing in table.stored.unscored}):
        text = "Scores are missing for {names:list}."
        yield Finding(
            "unscored", text, "Run the experiment again; nothing is retrained.", names=names
        )


def _unevaluated_games(table: Table) -> Iterator[Finding]:
    games = [result for result in table.results if result.is_game and result.finished]
    if blind := [result for result in games if not result.by_seed("final_return")]:
        text = "There is no score for {variants}: the agents compete, so only evaluation gives one."
        yield Finding("unevaluated", text, "Turn `evaluation` on.", variants=blind)


def _not_the_same_reward(table: Table) -> Iterator[Finding]:
    """Random play heeds no observation, so only other rewards or dynamics can change its return."""
    promised = [result for result in table.results if result.rewards]
    for same in grouped(promised, lambda result: result.scope("final_return")).values():
        envs = list({result.variant.scoring_env: result for result in same}.values())
        plays = {r: play for r in envs if len(envs) > 1 and (play := r.random_play)}
        order = sorted(plays, key=lambda result: plays[result].mean)
        if order and exceeds(plays[order[-1]], plays[order[0]], len(order) ** 2 // 2):
            yield Finding(
                "not_same_reward",
                "`same_reward: true` looks wrong: random play scores {high:number} on the env of "
                "{easy} and {low:number} on that of {hard}, so the ranking may only show which env "
                "pays more.",
                "Remove it, or score all on one env with evaluation.env_config.",
                easy=order[-1],
                hard=order[0],
                high=plays[order[-1]].mean,
                low=plays[order[0]].mean,
            )


def _derived_otherwise(table: Table) -> Iterator[Finding]:
    """Versions of one env, such as two rewards, are compared as if nothing else differed."""
    for alike in grouped(table.results, lambda r: (r.family, r.variant.algorithm)).values():
        if len({result.variant.env for result in alike}) < 2:
            continue
        derived = set.union(*(set(result.variant.reasons) for result in alike))
        if keys := [
            k for k in sorted(derived) if len({repr(r.settings.get(k)) for r in alike}) > 1
        ]:
            yield Finding(
                "derived_otherwise",
                "{variants} also differ in {keys}, whose defaults follow from the env.",
                "Set them, to compare the envs alone.",
                variants=alike,
                keys=listing(keys),
            )


def _chosen_algorithms(table: Table) -> list[Finding]:
    chosen = [result for result in table.results if "algorithm" in result.variant.reasons]
    groups = grouped(chosen, lambda r: (r.variant.algorithm, r.variant.reasons["algorithm"]))
    return [
        Finding(
            "chosen_algorithm",
            "`algorithm: auto` chose {algorithm}"
            + ("" if len(same) == len(table.results) else " for {variants}")
            + ", since {reason}.",
            algorithm=algorithm.upper(),
            variants=same,
            reason=reason,
        )
        for (algorithm, reason), same in groups.items()
    ]


def earlier_trials(table: Table) -> list[Finding]:
    count = len(table.stored.sweep.earlier)
    text = "The folder also holds {trials:#trial} no longer in the experiment file."
    advice = "`rlsweep table --earlier` includes such trials, and says what changed."
    return [Finding("earlier", text, advice, trials=count)] if count else []


def _cut_episodes(results: list[VariantResults]) -> Iterator[Finding]:
    shares = {s: max(trial["cut_rate"] or 0 for trial in s.trials) for s in results if s.trials}
    if cut := [result for result, share in shares.items() if share]:
        yield Finding(
            "cut_episodes",
            "The final return of {variants} is partial: up to {share:percent} "
            "of a seed's evaluation episodes did not end and were cut off.",
            "Set max_episode_steps to the length that should be scored.",
            variants=cut,
            share=max(shares.values()),
        )


def _no_episodes(results: list[VariantResults]) -> Iterator[Finding]:
    if short := [s for s in results if not all(trial["episodes"] for trial in s.finished)]:
        yield Finding(
            "no_episodes",
            "There is no train return or curve for {variants}, as no training episode ended "
            "in some seeds.",
            "Each env gets steps / num_envs steps: raise steps, lower num_envs, or set "
            "max_episode_steps.",
            variants=short,
        )


def _inexact(table: Table) -> Iterator[Finding]:
    resumed = [(s, t) for s in table.results for t in s.trials if t["resumed"] and not t["exact"]]
    for reason, same in grouped(resumed, lambda pair: pair[1].get("inexact_reason")).items():
        yield Finding(
            "inexact",
            "{trials:#resumed trial} of {variants} may differ from an unbroken run"
            + (": {reason}." if reason else "."),
            trials=len(same),
            variants=list(dict.fromkeys(result for result, _ in same)),
            reason=masked_text(reason or "").rstrip("."),
        )


def _split_seeds(table: Table) -> Iterator[Finding]:
    split = [
        (result, ranking.metric, *groups)
        for ranking in table.rankings
        for result in distinct(ranking.contenders)
        if (groups := result.groups(ranking.metric))
    ]
    for result, metric, high, low in split[:MOST_SPLITS]:
        random, what = result.random_return, "scored far lower on {metric:metric}"
        # No better than a random policy, give or take a tenth of the way to the other seeds.
        comparable = metric in RETURNS and random is not None and high.mean() > random
        # On held-out data, a low seed may have learned its training env well.
        comparable &= result.scored_as_trained
        if comparable and random is not None and low.max() <= 0.9 * random + 0.1 * high.mean():
            what = "never learned"
        seeds = {seed: v for seed, v in result.by_seed(metric).items() if v <= low.max()}
        yield Finding(
            "split_seeds",
            "In {variant}, {low} of {total} seeds "
            + what
            + (": seeds" if len(low) > 1 else ": seed")
            + " {seeds:list} scored {scores:list}, and the rest about {rest}.",
            variant=result,
            metric=metric,
            low=len(low),
            total=len(low) + len(high),
            seeds=list(seeds),
            scores=[score(metric, value) for value in seeds.values()],
            rest=score(metric, high.mean()),
        )
    if rest := [result for result, *_ in split[MOST_SPLITS:]]:
        text = "The seeds of {variants} also split into high and low scorers."
        advice = "`rlsweep table --trials` shows each seed."
        yield Finding("more_split_seeds", text, advice, variants=rest)


def _unlearned_search(table: Table) -> Iterator[Finding]:
    search = table.stored.search
    if search is None:
        return
    if search.blind_stops:
        pruned = (c for c in search.candidates if c.status == "pruned")
        real = {table.search_steps(c) for c in pruned if c.env_steps in search.blind_stops}
        yield blind_stops(sorted(real) or search.blind_stops)
    winner = next((result for result in table.results if result.name == search.winner), None)
    faults = ["its training return did not rise"] * (not search.winner_learned)
    if winner is not None and winner.mean("success_rate") == 0:
        faults.append("it succeeded in none of its final episodes")
    if faults:
        text = f"The winner may not have learned the task: {listing(faults)}."
        yield Finding(
            "unlearned_winner", text, "Raise steps, or search other ranges.", winner=winner
        )


def blind_stops(env_steps: list[int]) -> Finding:
    return Finding(
        "blind_stops",
        "Candidates were stopped at {steps} steps, before the "
        "training return of any had risen, so those that went on may be a random pick.",
        "Set `search.wait_for_signal: true` and run again.",
        steps=listing([f"{steps:,}" for steps in env_steps]),
    )


def _identical(table: Table) -> Iterator[Finding]:
    sets = [same for same in grouped(table.results, lambda s: s.original).values() if len(same) > 1]
    if sets and any(ranking.metric not in TIMINGS for ranking in table.rankings):
        text = "{variants} count as one variant: they trained identically, bit for bit."
        text += " The same holds for {more:#more set}." if sets[1:] else ""
        yield Finding("identical", text, variants=sets[0], more=len(sets) - 1)


def _incomplete(table: Table) -> Iterator[Finding]:
    statuses = Counter(trial["status"] for result in table.results for trial in result.trials)
    total = statuses.total()
    if statuses["failed"]:
        yield Finding(
            "failed",
            "{failed} of {trials:#trial} failed, in {variants}. The scores leave them out, so a "
            "variant whose bad seeds crash looks better than it is.",
            "`rlsweep table --trials` shows the errors.",
            failed=statuses["failed"],
            trials=total,
            variants=[result for result in table.results if result.count("failed")],
        )
    waiting = [f"{statuses[s]} {s}" for s in ("running", "interrupted", "pending") if statuses[s]]
    if waiting:
        text = "Of {trials:#trial}, {waiting:list}: the scores leave them out."
        goes_on = statuses["running"] or in_use(table.stored.store.folder)
        advice = "" if goes_on else "Run the experiment again to finish them."
        yield Finding("unfinished", text, advice, trials=total, waiting=waiting)
