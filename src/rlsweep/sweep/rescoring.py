"""Scoring stored policies afterwards, on their own evaluation env or on a changed one."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream
from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.envs.spaces.observations import CamerasError, dotted
from rlsweep.errors import InputError, RlsweepError, TrialError
from rlsweep.evaluation.baselines import RANDOM
from rlsweep.evaluation.baselines.stored import trusted_baseline
from rlsweep.evaluation.scoring import match, play, policy_player, score
from rlsweep.networks.multi_policy import StoredPolicy, for_each_role
from rlsweep.networks.policy import Policy
from rlsweep.planning.spaces import space_difference
from rlsweep.redaction import masked, remember_secrets
from rlsweep.results.frames import StoredSweep
from rlsweep.results.migrations.policy import lifted_policy
from rlsweep.results.records import (
    EnvRecord,
    Manifest,
    SweepRecord,
    VariantRecord,
    scoring_key,
)
from rlsweep.results.store import Store
from rlsweep.results.summary import beside_random_play, score_figures
from rlsweep.results.trust import trusted_env
from rlsweep.spec.document import Document
from rlsweep.spec.layers import merged, stack
from rlsweep.spec.names import text_of
from rlsweep.spec.reading import Overrides, override_layers
from rlsweep.spec.settings import Evaluation
from rlsweep.spec.trial import Trial
from rlsweep.spec.validation import validated
from rlsweep.sweep.stored_policies import policy_of, require_checkpoint

_ENV_OPTIONS = ("env_config", "wrappers", "max_episode_steps")
Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Rescoring:
    """``sets`` are overrides, laid over the env that scored each variant."""

    store: Store
    sets: Overrides
    sample: bool
    episodes: int
    seed: int

    @property
    def changes(self) -> list[str]:
        """The overrides as ``KEY=VALUE``."""
        if isinstance(self.sets, Mapping):
            return [f"{key}={text_of(masked(value, key))}" for key, value in self.sets.items()]
        return list(self.sets)

    def env(self, variant: VariantRecord) -> ResolvedEnv:
        if (key := variant.scoring_env_key) not in self._envs:
            remember_secrets(variant.settings)
            env = trusted_env(self.store, self._sweep, key)
            self._envs[key] = self._changed(env) if self.sets else env
        return self._envs[key]

    def policy(self, trial: Trial[VariantRecord], checkpoint: str) -> StoredPolicy:
        policy = policy_of(self.store, trial.id, checkpoint)
        if self.sample or not trial.variant.greedy:
            policy = replace(policy, greedy=False)
        lift = partial(lifted_policy, algorithm=trial.variant.algorithm)
        if policy.greedy or (policy := for_each_role(policy, lift)).can_sample:
            return policy
        cause = f"trial {trial.id} was saved without its exploration, so it cannot sample."
        raise InputError("--sample", cause, "Leave out --sample, or train it in a new folder.")

    @contextmanager
    def opened(
        self, trial: Trial[VariantRecord], render_mode: str | None = None
    ) -> Iterator[SeededEnv]:
        env = self.env(trial.variant)
        with closing(self._open(env, trial.seed, trial.variant, render_mode)) as opened:
            yield opened

    def play(self, trial: Trial[VariantRecord], policy: StoredPolicy) -> Rows:
        with self.opened(trial) as env:
            return score(policy, env, range(self.episodes), sample=not policy.greedy)

    def play_baselines(self, trial: Trial[VariantRecord]) -> tuple[dict[str, Rows], list[str]]:
        """Each one's play of the trial's episodes, and a note on each that could not play."""
        played, notes = {}, []
        for name, identity in trial.variant.baselines.items():
            try:
                baseline = trusted_baseline(self.store, name, identity)
                with self.opened(trial) as env:
                    timeout_s = _timeout_s(trial.variant)
                    played[name] = baseline.score(env, range(self.episodes), timeout_s)
            except RlsweepError as error:
                notes.append(f"The baseline {name} is left out. {error}")
        return played, notes

    def play_against(self, trial: Trial[VariantRecord], policy: Policy, name: str) -> Rows:
        """In a game: the policy's episodes with one of the variant's baselines as its opponent."""
        baseline = trusted_baseline(self.store, name, trial.variant.baselines[name])
        with self.opened(trial) as env, baseline.playing(env, _timeout_s(trial.variant)) as other:
            return play(policy_player(policy), env, range(self.episodes), opponent=other)

    def play_match(
        self, trial: Trial[VariantRecord], policy: Policy, other: Policy, episodes: int
    ) -> Rows:
        with self.opened(trial) as env:
            return match(policy, other, env, range(episodes))

    def is_held_out(self, variant: VariantRecord) -> bool:
        """Whether it is scored on its own evaluation env, and that is not the training env."""
        trained_on = scoring_key(self._sweep.envs[variant.env_key].recipe, bool(variant.greedy))
        return variant.scoring_key != trained_on and not self.sets

    def chose(self, trial: Trial[VariantRecord], checkpoint: str) -> bool:
        """Whether that env also picked this policy from the trial's others."""
        summary = self.store.manifest(trial.id).summary
        is_earlier = summary.best_env_steps not in (None, summary.env_steps)
        return checkpoint == "best" and is_earlier and self.is_held_out(trial.variant)

    def play_all(self, checkpoint: str) -> tuple[StoredSweep, dict[str, Rows]]:
        """The results as if these had been the finished trials' final episodes."""
        require_checkpoint(self.store, checkpoint)
        stored = StoredSweep.open(self.store)
        sweep, manifests, played = stored.sweep, dict(stored.manifests), {}
        variants = {v.name: self._as_scored(v) for v in sweep.variants if v.phase != "search"}
        trials = [trial for trial in sweep.trials if trial.variant.name in variants]
        for trial in trials:
            if manifests[trial.id].status == "finished":
                policy = self.policy(trial, checkpoint)
                rows = played[trial.id] = self.play(trial, policy)
                figures = score_figures(rows, (env := self.env(trial.variant)).record_info)
                figures |= beside_random_play(env, rows, partial(self._play_at_random, trial))
                manifests[trial.id] = _with_scores(manifests[trial.id], figures, policy.greedy)
        if not played:
            remedy = "Run the experiment to its end, or name one trial with --trial."
            raise InputError(self.store.folder.location, "no trial has finished.", remedy)
        envs = dict(sweep.envs)
        for key, env in self._envs.items() if self.sets else ():
            # The random policy's return is not known there.
            envs[f"{key}-set"] = EnvRecord(recipe=env.to_json(), sources=[])
        trials = [replace(trial, variant=variants[trial.variant.name]) for trial in trials]
        changes = {"variants": list(variants.values()), "trials": trials, "earlier": []}
        changed = sweep.model_copy(update={**changes, "envs": envs})
        return StoredSweep(self.store, changed, manifests), played

    def _play_at_random(self, trial: Trial[VariantRecord]) -> Rows:
        with self.opened(trial) as env:
            return RANDOM.score(env, range(self.episodes))

    def _as_scored(self, variant: VariantRecord) -> VariantRecord:
        env, greedy = self.env(variant), not self.sample and variant.greedy
        label, key = variant.scoring_env.removesuffix(" (sampled)"), variant.scoring_env_key
        scoring = scoring_key(env.to_json(), bool(greedy))
        if self.sets:
            # Variants that --set brings to one env must share its label.
            options = [f"{name}={value}" for name, value in env.factory.config.items()]
            label, key = " ".join([env.facts.name, *options]), f"{key}-set"
            twins = self._labels.setdefault(label, [])
            twins += [scoring] * (scoring not in twins)
            label += f" ({twins.index(scoring) + 1})" if twins.index(scoring) else ""
        label += "" if greedy else " (sampled)"
        changes = {"scoring_key": scoring, "scoring_env": label, "scoring_env_key": key}
        # The stored scores of baselines and on the test env are of other episodes.
        unplayed = {"baselines": {}, "test_key": "", "panel": []}
        return variant.model_copy(update={**changes, **unplayed, "greedy": greedy})

    @cached_property
    def _sweep(self) -> SweepRecord:
        return self.store.sweep()

    @cached_property
    def _envs(self) -> dict[str, ResolvedEnv]:
        return {}

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        return {}

    def _changed(self, env: ResolvedEnv) -> ResolvedEnv:
        keys = [key.strip().removeprefix("evaluation.") for key in self.sets]
        sets: Overrides = keys
        if isinstance(self.sets, Mapping):
            sets = dict(zip(keys, self.sets.values(), strict=True))
        document = stack(Document({}, "--set"), *override_layers(sets))
        remember_secrets(document.data)
        for key in document.data:
            if key not in _ENV_OPTIONS:
                remedy = "Set env_config.NAME, wrappers or max_episode_steps, or give --sample."
                raise InputError(document.place(key), f"evaluate cannot change {key}.", remedy)
        given = validated(Evaluation, document.data, document, lambda path: ("is unknown.", ""))
        factory = env.factory
        wrappers = factory.wrappers
        if given.wrappers is not None:
            wrappers = tuple((_wrapper(name), kwargs) for name, kwargs in given.wrappers)
        limit = given.max_episode_steps
        factory = replace(
            factory,
            config=merged(factory.config, given.env_config),
            # A curriculum's final lesson would undo the change.
            attributes={
                name: value
                for name, value in factory.attributes.items()
                if name.partition(".")[0] not in given.env_config
            },
            wrappers=wrappers,
            max_episode_steps=limit or factory.max_episode_steps,
        )
        changed = replace(env, factory=factory, time_limit=limit or env.time_limit)
        try:
            with closing(SeededEnv(changed, 0, Stream.FRESH, 0)) as built:
                seen, actions = built.env.observation_space, built.env.action_space
        except TrialError as error:
            raise InputError("--set", str(error)) from None
        cameras = tuple(dotted(part.path) for part in env.observations.cameras)
        try:
            codec = ObservationCodec.from_space(seen, cameras)
        except CamerasError:
            codec = ObservationCodec.from_space(seen)
        actual = replace(changed, observations=codec, actions=ActionCodec.from_space(actions))
        if found := space_difference(env, actual, "in training", "with --set"):
            remedy = "Change only what leaves the spaces as they are."
            raise InputError("--set", f"the policy cannot play this env: {found}.", remedy)
        return changed

    def _open(
        self, env: ResolvedEnv, trial_seed: int, variant: VariantRecord, render_mode: str | None
    ) -> SeededEnv:
        timeout_s = _timeout_s(variant)
        try:
            return SeededEnv(env, trial_seed, Stream.FRESH, self.seed, timeout_s, render_mode)
        except TrialError as error:
            if not isinstance(missing := error.__context__, ModuleNotFoundError):
                raise
            cause = f"{env.facts.name} needs {missing.name}, which is not installed here."
            place = self.store.folder.location
            raise InputError(place, cause, "Install it beside rlsweep.") from missing


def are_identical(rows: Rows) -> bool:
    """Equal returns alone prove nothing: a solved CartPole always gets 500."""
    episodes = {(row.get("trajectory", n), row["episode_return"]) for n, row in enumerate(rows)}
    return len(rows) > 1 and len(episodes) == 1


def _timeout_s(variant: VariantRecord) -> float | None:
    timeout_s: float | None = variant.settings.get("recovery", {}).get("env_timeout")
    return timeout_s


def _wrapper(name: str) -> str:
    """One of Gymnasium's, or one from an installed module or from the env's stored files."""
    source, _, attribute = name.removeprefix("gymnasium.wrappers.").rpartition(":")
    module = Path(source).stem if source.endswith(".py") else source
    return f"{module or 'gymnasium.wrappers'}:{attribute}"


def _with_scores(manifest: Manifest, figures: dict[str, Any], greedy: bool) -> Manifest:
    blank: dict[str, Any] = {"success_rate": None, "best_return": None, "trends": {}}
    summary = manifest.summary.model_copy(update=blank | figures | {"greedy": greedy})
    return manifest.model_copy(update={"summary": summary})
