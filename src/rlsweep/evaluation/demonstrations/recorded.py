"""Demonstrations from a Minari dataset on this machine. Nothing is ever downloaded."""

import hashlib
import json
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

MAX_STEPS = 100_000
_MASK = "action_mask"
_RECORD_AGAIN = "Record the episodes on this env, with the same options."


class Episode(NamedTuple):
    """As Minari gives it: each leaf of a space is an array over time."""

    observations: Any
    actions: Any
    rewards: np.ndarray
    terminated: bool
    masks: np.ndarray | None
    id: int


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
        for episode in self.episodes:
            rows, actions = self._rows(episode, env), []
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
                    cause = f"{self.source} plays {given} in episode {episode.id}, step {t + 1}"
                    remedy = "Leave that episode out, or record it again."
                    raise self.fault(f"{cause}, but {error.cause}.", remedy) from None
            found.append(Trajectory(rows, actions, episode.rewards.tolist(), episode.terminated))
        return found

    def _rows(self, episode: Episode, env: TranscribedEnv) -> Any:
        """Where no mask was recorded, every action counts as legal."""
        codec = env.resolved.observations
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
            cause = f"episode {episode.id} of {self.source} cannot be used: {one_line(error)}."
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
    given = given.parent if given.suffix in (".hdf5", ".json") else given
    folders = given / "data", given, Path(root).expanduser() / source / "data"
    return next((each for each in folders if (each / "metadata.json").is_file()), None)


def read_dataset(source: str, folder: Path, place: str) -> RecordedDemonstrations:
    try:
        from minari import MinariDataset

        # Minari would otherwise build the env that the file names, and so run its code.
        metadata = json.loads((folder / "metadata.json").read_bytes())
        if not metadata.keys() >= {"observation_space", "action_space"}:
            raise ValueError("its metadata.json does not give its spaces")
        dataset = MinariDataset(folder)
        episodes = _sample(dataset)
    except ImportError as error:
        cause = f"{source} is a Minari dataset, and reading it needs a package: {one_line(error)}"
        raise InputError(place, cause, 'Install it: pip install "minari[hdf5]" pillow') from None
    except Exception as error:
        remedy = "Name a whole dataset, as a recent Minari writes it."
        raise InputError(place, f"{source} could not be read: {one_line(error)}", remedy) from error
    if not episodes:
        raise InputError(place, f"{source} has no steps.", "Record at least one episode.")
    spaces, digest = (dataset.observation_space, dataset.action_space), hashlib.sha256()
    for episode in episodes:
        for space, batch in zip(spaces, (episode.observations, episode.actions), strict=True):
            for path, _ in leaves(space):
                digest.update(np.ascontiguousarray(reduce(getitem, path, batch)).data)
        digest.update(repr((episode.rewards.tolist(), episode.terminated)).encode())
        digest.update(b"" if episode.masks is None else episode.masks.tobytes())
    return RecordedDemonstrations(place, digest.hexdigest()[:16], source, *spaces, episodes)


def _sample(dataset: Any) -> list[Episode]:
    """All its episodes, or a fixed sample: in many datasets the first are a beginner's."""
    episodes, steps, size = [], 0, 0
    order = np.random.RandomState(0).permutation(dataset.total_episodes)
    for episode in map(_episode, filter(len, dataset.iterate_episodes(order.tolist()))):
        episodes.append(episode)
        steps, size = steps + len(episode.rewards), size + len(pickle.dumps(episode))
        if steps >= MAX_STEPS or size >= MAX_BYTES:
            break
    return sorted(episodes, key=lambda episode: episode.id)


def _episode(data: Any) -> Episode:
    holders = (each for each in (data.infos, data.observations) if isinstance(each, Mapping))
    masks = next((np.asarray(each[_MASK]) for each in holders if _MASK in each), None)
    rewards, terminated = np.asarray(data.rewards, float), bool(data.terminations[-1])
    return Episode(data.observations, data.actions, rewards, terminated, masks, int(data.id))


def _over_time(space: gym.Space, batch: Any) -> Iterator[Any]:
    return iterate(batch_space(space), batch)


def _layout(space: gym.Space) -> dict[Any, Any]:
    """A Box's bounds and dtype change nothing that a network reads."""
    return {
        path: leaf.shape if isinstance(leaf, gym.spaces.Box) else repr(leaf)
        for path, leaf in leaves(space)
    }
