"""What ``load_policy`` returns: a policy that speaks the env's own observations and actions."""

import os
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

from rlsweep.envs.spaces import ActionCodec
from rlsweep.errors import InputError
from rlsweep.networks.multi_policy import MultiPolicy, StoredPolicy
from rlsweep.networks.policy import NumpyPolicy, Policy
from rlsweep.networks.policy_file import save_policy
from rlsweep.spelling import closest


def policy_for(
    policy: StoredPolicy, agent: str | None, place: str, sharing: Sequence[str] = ()
) -> NumpyPolicy:
    """That of an agent or a role. ``sharing`` has the names that one policy for all answers to."""
    if not isinstance(policy, MultiPolicy):
        if agent is None or str(agent) in sharing:
            return policy
        if sharing:
            raise InputError(place, f"there is no agent {agent!r}.", closest(str(agent), sharing))
        cause = "this is one policy, so there is no agent to choose."
        raise InputError(place, cause, "Leave out --agent.")
    if str(agent) in (*policy.order, *policy.policies) and agent is not None:
        return policy.for_agent(str(agent))
    roles = "; ".join(
        role if agents == (role,) else f"{role} ({', '.join(agents)})"
        for role, agents in policy.agents.items()
    )
    cause = "each role has its own policy." if agent is None else f"there is no agent {agent!r}."
    raise InputError(place, cause, f"Name a role or an agent with --agent: {roles}.")


class LoadedPolicy:
    """Call it with an observation, or a batch of them, to get the env's action."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self._rng = policy, np.random.default_rng()
        self._state: np.ndarray | None = None

    @property
    def greedy(self) -> bool:
        """Whether it takes its top action, as it did when it was scored. If not, it samples."""
        return self.policy.greedy

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one zip, which ``load_policy`` reads with no results folder, Ray or torch."""
        return save_policy(self.policy, Path(path))

    def __call__(self, observation: Any, *, mask: Any = None, sample: bool | None = None) -> Any:
        """The action, chosen as when the policy was scored unless ``sample`` says otherwise.

        ``mask`` says which actions are legal. Any memory goes on from the last call.
        """
        sample = not self.greedy if sample is None else sample
        action, self._state = self._act(observation, self._state, None, mask, sample)
        return action

    def reset(self, *, seed: int | None = None) -> None:
        """Forget the episode so far. ``seed`` makes the sampled actions from here on repeatable."""
        self._state = None
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action and the next state, as a Stable-Baselines3 model gives them."""
        return self._act(observation, state, episode_start, action_masks, not deterministic)

    def _act(self, raw: Any, state: Any, starts: Any, mask: Any, sample: bool) -> tuple[Any, Any]:
        policy = self.policy
        try:
            rows, is_batch = self._encode(raw)
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(
                f"This is not an observation of the policy's env, nor a batch of them ({error}). "
                "Pass the observation alone, not the (observation, info) pair from reset."
            ) from error
        self._write_masks(rows, raw, mask)
        if not np.isfinite(policy.observations.floats(rows)).all():
            raise ValueError("This observation holds NaN or infinity, so it has no action.")
        if state is None:
            state = policy.initial_state(len(rows))
        elif len(state) != len(rows):
            raise ValueError(
                f"The policy remembers {len(state)} episodes, and was given {len(rows)} "
                "observations. Call reset() before changing the batch size."
            )
        elif starts is not None:
            state = np.where(np.reshape(starts, (-1, 1)), np.float32(0), state)
        noise = policy.noise(self._rng, len(rows)) if sample else None
        decision = policy.act(rows, noise, state)
        actions = [policy.actions.decode(action) for action in decision.actions]
        return _stacked(actions, policy.actions) if is_batch else actions[0], decision.state

    def _encode(self, raw: Any) -> tuple[np.ndarray, bool]:
        """A batch has one more axis in front of every part, as a vector env gives it."""
        codec = self.policy.observations
        first = codec.parts[0]
        if np.ndim(leaf := reduce(getitem, first.path, raw)) <= len(first.shape):
            return codec.encode(raw)[None], False
        return np.array([codec.encode(_item(raw, n, first.path)) for n in range(len(leaf))]), True

    def _write_masks(self, rows: np.ndarray, raw: Any, mask: Any) -> None:
        codec = self.policy.observations
        if not codec.mask_size:
            if mask is not None:
                raise ValueError("This policy was trained without action masks.")
            return
        if mask is None and isinstance(raw, Mapping):
            mask = raw.get("action_mask")
        if mask is None:
            raise ValueError(
                "This policy was trained with action masks. Pass this step's as mask=."
            )
        masks = codec.masks(rows)
        flat = np.hstack(mask) if isinstance(mask, tuple | list) else np.asarray(mask)
        if flat.size != masks.size:
            raise ValueError(f"A mask has {codec.mask_size} values, one for each choice.")
        masks[...] = flat.reshape(masks.shape) != 0
        for part in self.policy.actions.choices:  # As in training, none legal means any.
            masks[~masks[:, part].any(axis=1), part] = 1


def _item(batch: Any, index: int, is_nested: Any) -> Any:
    if is_nested and isinstance(batch, Mapping):
        return {key: _item(part, index, True) for key, part in batch.items()}
    if is_nested and isinstance(batch, tuple):
        return tuple(_item(part, index, True) for part in batch)
    return batch[index]


def _stacked(actions: list[Any], codec: ActionCodec) -> Any:
    if codec.kind != "mixed":
        return np.array(actions, codec.dtype)
    keys = codec.keys or range(len(codec.children))
    parts = [
        _stacked([a[key] for a in actions], c) for key, c in zip(keys, codec.children, strict=True)
    ]
    return tuple(parts) if codec.keys is None else dict(zip(keys, parts, strict=True))
