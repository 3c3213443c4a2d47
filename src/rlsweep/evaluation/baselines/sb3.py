"""A model that Stable-Baselines3 or sb3-contrib saved. It is pickled, so playing it runs code."""

import inspect
import io
import json
import math
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial, reduce
from importlib.util import find_spec
from itertools import product
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlsweep.envs.adapters.env_adapter import spaces_of
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.faults import one_line
from rlsweep.envs.spaces import ActionCodec
from rlsweep.envs.spaces.observations import leaves
from rlsweep.envs.watchdog import Watch
from rlsweep.evaluation.baselines import Baseline
from rlsweep.evaluation.baselines.own_env import OwnEnv
from rlsweep.evaluation.baselines.rules import rule_player
from rlsweep.evaluation.scoring import Player

# Schedules are pickled functions, which may not load in another Python. Acting needs none.
_UNUSED = dict.fromkeys(
    ("lr_schedule", "learning_rate", "clip_range", "clip_range_vf", "exploration_schedule")
)
_VEC_NORMALIZE = b"vec_env.vec_normalize"


@dataclass(frozen=True)
class SB3Baseline(Baseline):
    """It takes its top action, as in ``evaluate_policy``."""

    data: bytes = field(repr=False)
    vec_normalize: bytes | None = field(repr=False)
    """Empty if the user has said that there are no statistics, and None if nothing was said."""
    kind, is_trained = "sb3", True

    def require_packages(self) -> None:
        is_contrib = "sb3_contrib" in json.dumps(_described(self.data).get("policy_class"))
        for package in ("stable-baselines3", "sb3-contrib")[: 1 + is_contrib]:
            if find_spec(package.replace("-", "_")) is None:
                remedy = f"Install it: pip install {package}. On a cluster, list it under pip."
                raise self.fault(f"needs {package}, which is not installed.", remedy)

    def playing(self, env: SeededEnv, timeout_s: float | None) -> AbstractContextManager[Player]:
        self.require_packages()
        with self._loading():
            policy, last_obs = _policy(self.data)
            normalizer = pickle.loads(self.vec_normalize) if self.vec_normalize else None
        if self.vec_normalize is None and _is_outside(last_obs, policy.observation_space):
            cause = "last saw an observation outside its space, as it would under VecNormalize."
            raise self.fault(cause, normalizer_remedy(self.source))
        kinds = (("observation_space", _sizes), ("action_space", ActionCodec.from_space))
        for agent, (name, same) in product(env.resolved.facts.agents or [None], kinds):
            there, here = getattr(policy, name), getattr(OwnEnv(*spaces_of(env.env, agent)), name)
            if same(there) != same(here):
                cause = f"does not fit this env: its {name} is {there} there, but {here} here."
                remedy = "Use the wrappers that it was trained with, or call it from a function."
                raise self.fault(" ".join(cause.split()), remedy)
        new = partial(_Predictor, policy, normalizer)
        spaces = OwnEnv(env.env.observation_space, env.env.action_space)
        return nullcontext(rule_player(self, new, env, spaces, Watch(None), nullcontext()))

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            remedy = (
                "Install the packages that it was saved with. If it has classes of your own, "
                "load it in a file that imports them, and name a function that calls predict."
            )
            cause = f"({self.source}) could not be loaded: {one_line(error)}"
            raise self.fault(cause, remedy) from error


class _Predictor:
    """One agent's episode, through which a recurrent model's state is carried."""

    def __init__(self, policy: Any, normalizer: Any) -> None:
        self._policy, self._normalizer, self._state = policy, normalizer, None
        self._takes_mask = "action_masks" in inspect.signature(policy.predict).parameters

    def __call__(self, observation: Any, mask: np.ndarray) -> Any:
        if self._normalizer:
            observation = self._normalizer.normalize_obs(observation)
        masks = {"action_masks": mask} if self._takes_mask else {}
        action, self._state = self._policy.predict(
            observation, self._state, deterministic=True, **masks
        )
        # Stretching a tanh over the bounds may round to just beyond them.
        space = self._policy.action_space
        return np.clip(action, space.low, space.high) if hasattr(space, "low") else action


def policy_content(model: Any) -> bytes:
    """What decides a live model's actions. What it saves also holds times and addresses."""
    policy = model.policy
    text = repr((policy, policy.observation_space, policy.action_space, policy.squash_output))
    weights = (each.detach().cpu().numpy().tobytes() for each in policy.state_dict().values())
    return b"".join([text.encode(), *weights])


def normalizer_content(normalizer: Any) -> bytes:
    """Likewise, for a live VecNormalize."""
    found = normalizer.obs_rms if normalizer.norm_obs else {}
    by_key = found if isinstance(found, dict) else {"": found}
    moments = {key: (each.mean.tolist(), each.var.tolist()) for key, each in by_key.items()}
    return repr((normalizer.clip_obs, normalizer.epsilon, moments)).encode()


def normalizer_sign(data: bytes, path: Path | None) -> str | None:
    """What suggests that the model was trained under VecNormalize. Nothing is unpickled."""
    described = _described(data)
    # An off-policy model keeps an original observation in any case, so it gives no sign.
    if described.get("_last_original_obs") and "buffer_size" not in described:
        return "was trained under VecNormalize"
    near = sorted([*path.parent.glob("*.pkl"), *path.parent.glob("*/*.pkl")]) if path else []
    if "buffer_size" in described and (found := next(filter(_holds_normalizer, near), None)):
        return f"may have been trained under VecNormalize, as {found.name} lies beside it"
    return None


def normalizer_remedy(source: str) -> str:
    return (
        f"Write {{model: {source}, vec_normalize: FILE.pkl}}, with the file that "
        "VecNormalize.save wrote. If observations were not normalised, write false for it."
    )


def is_normalizer(data: bytes) -> bool:
    return _VEC_NORMALIZE in data[:200]


def _holds_normalizer(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return is_normalizer(file.read(200))
    except OSError:
        return False


def _described(data: bytes) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return json.loads(archive.read("data"))


def _policy(model: bytes) -> tuple[Any, Any]:
    """With its last observations. The file names the class, so no algorithm has to be known."""
    from stable_baselines3.common.save_util import load_from_zip_file

    data: Any
    weights: Any
    data, weights, _ = load_from_zip_file(io.BytesIO(model), custom_objects=_UNUSED, device="cpu")
    takes = inspect.signature(data["policy_class"]).parameters
    passed = {"lr_schedule": lambda _: 0.0, "use_sde": data.get("use_sde", False)}
    arguments = {key: value for key, value in passed.items() if key in takes or "kwargs" in takes}
    if not arguments.get("use_sde"):
        arguments.pop("use_sde", None)
    arguments |= data["policy_kwargs"]
    policy = data["policy_class"](data["observation_space"], data["action_space"], **arguments)
    policy.load_state_dict(weights["policy"])
    return policy, data.get("_last_obs")


def _is_outside(batch: Any, space: Any) -> bool:
    boxes = [(path, leaf) for path, leaf in leaves(space) if isinstance(leaf, Box)]
    seen = [(reduce(getitem, path, batch), box) for path, box in boxes if batch is not None]
    return any(((obs < box.low) | (obs > box.high)).any() for obs, box in seen)


def _sizes(space: Any) -> dict[Any, Any]:
    """Not shapes, since Stable-Baselines3 moves an image's channels to the front by itself."""
    return {
        path: (type(leaf).__name__, math.prod(leaf.shape or ()), getattr(leaf, "n", None))
        for path, leaf in leaves(space)
    }
