"""Demonstrations from a Minari dataset on this machine. Nothing is ever downloaded."""

import hashlib
import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import takewhile
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from rlsweep.envs.adapters.single import layers
from rlsweep.envs.faults import one_line
from rlsweep.envs.loading.factory import OwnObservations
from rlsweep.envs.spaces import ActionCodec
from rlsweep.envs.spaces.observations import leaves
from rlsweep.errors import InputError
from rlsweep.evaluation.baselines.actions import IllegalActionError, legal_action
from rlsweep.evaluation.demonstrations import MAX_BYTES, Demonstrations, Trajectory
from rlsweep.evaluation.demonstrations.actions import OwnActions, encoded
from rlsweep.evaluation.scoring import TranscribedEnv

MAX_STEPS = 200_000
_MASK = "action_mask"
_RECORD_AGAIN = "Record the episodes on this env, with the same options."


class Episode(NamedTuple):
    """As Minari gives it: each leaf of a space is an array over time."""

    observations: Any
    actions: Any
    rewards: np.ndarray
    terminated: bool
    masks: np.ndarray | None


@dataclass(frozen=True)
class RecordedDemonstrations(Demonstrations):
    source: str
    observation_space: gym.Space
    action_space: gym.Space
    episodes: list[Episode] = field(repr=False)

    @property
    def recorded_return(self) -> float:
        return float(np.mean([episode.rewards.sum() for episode in self.episodes]))

    def trajectories(
        self, env: TranscribedEnv, timeout_s: float | None, brief: bool = False
    ) -> list[Trajectory]:
        self._require_same_observations(env.env)
        codec, own = ActionCodec.from_space(self.action_space), None
        if codec != env.resolved.actions:
            own = OwnActions(env.env, env.resolved.actions)
            if codec != own.codec:
                raise self._other_space("action", self.action_space, own.space)
        found = []
        for n, episode in enumerate(self.episodes):
            rows, actions = self._rows(n, env), []
            observations = env.resolved.observations
            masks = np.ones((len(rows), sum(codec.sizes)))
            if observations.mask_size and not own:
                masks = observations.masks(rows)
            for t, given in enumerate(_over_time(self.action_space, episode.actions)):
                if isinstance(space := self.action_space, gym.spaces.Box):
                    given = np.clip(given, space.low, space.high)  # As most envs do with it.
                try:
                    action = legal_action(given, codec, masks[t])
                    actions.append(own.encoded(action) if own else encoded(codec, action))
                except IllegalActionError as error:
                    cause = f"{self.source} plays {given} in episode {n}, step {t + 1}"
                    remedy = "Leave that episode out, or record it again."
                    raise self.fault(f"{cause}, but {error.cause}.", remedy) from None
            found.append(Trajectory(rows, actions, episode.rewards, episode.terminated))
        return found

    def _rows(self, n: int, env: TranscribedEnv) -> Any:
        """Where no mask was recorded, every action counts as legal."""
        episode, codec = self.episodes[n], env.resolved.observations
        try:
            each = _over_time(self.observation_space, episode.observations)
            rows = np.array([codec.encode(observation) for observation in each])
            if len(rows) != len(episode.rewards) + 1:
                raise ValueError(
                    f"it has {len(rows)} observations for {len(episode.rewards)} steps"
                )
            if not (np.isfinite(codec.floats(rows)).all() and np.isfinite(episode.rewards).all()):
                raise ValueError("an observation or a reward is not finite")
            if codec.mask_size:
                masks = codec.masks(rows)
                masks[...] = 1 if episode.masks is None else episode.masks.reshape(masks.shape)
                masks[~masks.any(axis=1)] = 1
        except ValueError as error:
            cause = f"episode {n} of {self.source} cannot be used: {one_line(error)}."
            raise self.fault(cause, _RECORD_AGAIN) from None
        return rows

    def _require_same_observations(self, env: gym.Env) -> None:
        inner = next((layer for layer in layers(env) if isinstance(layer, OwnObservations)), env)
        wrappers: list[Any] = list(takewhile(lambda layer: layer is not inner, layers(env)))
        changing = [
            type(wrapper).__name__
            for wrapper in wrappers
            if isinstance(wrapper, gym.ObservationWrapper)
            or wrapper.observation_space != wrapper.env.observation_space
        ]
        if changing and self.observation_space == inner.observation_space:
            raise self.fault(
                f"{self.source} holds the env's own observations, which {changing[-1]} changes.",
                "Remove that wrapper. Or apply it in an env factory, and record on that env.",
            )
        if _layout(self.observation_space) != _layout(env.observation_space):
            raise self._other_space("observation", self.observation_space, env.observation_space)

    def _other_space(self, kind: str, there: gym.Space, here: gym.Space) -> InputError:
        cause = f"{self.source} has the {kind} space {there}, but the env has {here}."
        return self.fault(cause, _RECORD_AGAIN)


def dataset_folder(source: str, base_dir: Path) -> Path | None:
    """The ``data`` folder of the dataset at this path, or with this id in Minari's own folder."""
    root = os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")
    given = base_dir / Path(source).expanduser()
    folders = given / "data", given, Path(root).expanduser() / source / "data"
    return next((each for each in folders if (each / "metadata.json").is_file()), None)


def read_dataset(source: str, folder: Path, place: str) -> RecordedDemonstrations:
    try:
        from minari import MinariDataset
    except ImportError:
        cause = f"{source} is a Minari dataset, and minari is not installed."
        raise InputError(place, cause, 'Install it: pip install "minari[hdf5]"') from None
    fewer = "Keep fewer episodes in it: some thousands of steps are enough for most envs."
    episodes, digest, size = [], hashlib.sha256(), 0
    try:
        dataset = MinariDataset(folder)
        if dataset.total_steps > MAX_STEPS:
            cause = f"{source} has {dataset.total_steps:,} steps, and the most is {MAX_STEPS:,}."
            raise InputError(place, cause, fewer)
        spaces = dataset.observation_space, dataset.action_space
        for episode in map(_episode, filter(len, dataset.iterate_episodes())):
            episodes.append(episode)
            for space, batch in zip(spaces, episode, strict=False):
                for path, _ in leaves(space):
                    digest.update(np.ascontiguousarray(reduce(getitem, path, batch)).data)
            digest.update(repr((episode.rewards.tolist(), episode.terminated)).encode())
            digest.update(b"" if episode.masks is None else episode.masks.tobytes())
            if (size := size + len(pickle.dumps(episode))) > MAX_BYTES:
                raise InputError(place, f"{source} takes over {MAX_BYTES // 10**6} MB.", fewer)
    except InputError:
        raise
    except Exception as error:
        remedy = "Name a dataset that minari.load_dataset can read."
        raise InputError(place, f"{source} could not be read: {one_line(error)}", remedy) from error
    if not episodes:
        raise InputError(place, f"{source} has no steps.", "Record at least one episode.")
    return RecordedDemonstrations(place, digest.hexdigest()[:16], source, *spaces, episodes)


def _episode(data: Any) -> Episode:
    holders = (each for each in (data.infos, data.observations) if isinstance(each, Mapping))
    masks = next((np.asarray(each[_MASK]) for each in holders if _MASK in each), None)
    rewards = np.asarray(data.rewards, float)
    return Episode(data.observations, data.actions, rewards, bool(data.terminations[-1]), masks)


def _over_time(space: gym.Space, batch: Any) -> Iterator[Any]:
    return iterate(batch_space(space), batch)


def _layout(space: gym.Space) -> dict[Any, Any]:
    """A Box's bounds and dtype change nothing that a network reads."""
    return {
        path: leaf.shape if isinstance(leaf, gym.spaces.Box) else repr(leaf)
        for path, leaf in leaves(space)
    }
