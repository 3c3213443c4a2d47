"""A checkpoint of format 1, which was a pickle, as the state that is saved today."""

import math
import pickle
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.errors import StorageError
from rlsweep.results.records import Checkpoint
from rlsweep.results.store import Store

# All that either engine's checkpoints hold. Any other name could be a function that a pickle calls.
_ALLOWED = {
    "collections.OrderedDict",
    "numpy.dtype",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "numpy.random._pcg64.PCG64",
    "numpy.random._pickle.__bit_generator_ctor",
    "numpy.random._pickle.__generator_ctor",
    "numpy.random.bit_generator.SeedSequence",
    "numpy.random.bit_generator.__pyx_unpickle_SeedSequence",
}
# An array that is not contiguous is pickled as an empty one and its state. The class itself stays
# out of reach, since it would lay an array of objects over any bytes.
_EMPTY_ARRAY = {"numpy.ndarray", "numpy._core.multiarray._reconstruct"}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Our classes of that time come back as their bare fields."""
        if module.startswith("rlsweep."):
            return _OpenEpisode if name == "OpenEpisode" else SimpleNamespace
        if (dotted := f"{module}.{name}") in _EMPTY_ARRAY:
            return lambda *_: np.empty(0)
        if dotted not in _ALLOWED or "." in name:
            raise pickle.UnpicklingError(f"it names {dotted}, which no checkpoint of ours does")
        return super().find_class(module, name)


class _OpenEpisode(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> "_OpenEpisode":
        return super().__new__(cls, fields)


def is_pickled(checkpoint: Checkpoint | None) -> bool:
    return checkpoint is not None and checkpoint.file.endswith(".pkl")


def lifted_checkpoint(
    file: BinaryIO, store: Store, trial: str, codec: ObservationCodec, engine: str
) -> dict[str, Any]:
    try:
        saved = _Unpickler(file).load()
    except pickle.UnpicklingError as error:
        place, cause = f"trials/{trial}", f"this trial's checkpoint was not loaded: {error}."
        raise StorageError(store.folder.place(place), cause, store.retrain_remedy(trial)) from None
    old, own = saved["algorithm"], saved["algorithm"]["own"]
    learner = old["learner_group"]["learner"]
    weights = dict(learner["rl_module"]["default_policy"])
    agent = {
        "learner": {
            "weights": weights,
            "adam": _adam(learner, weights),
            "target_copy": old.get("target_copy"),
        },
        "gradient_steps": own["gradient_steps"],
        "losses": own.get("_losses", {}),
        "rng": own["rng"].bit_generator.state,
        "action_rng": own.get("action_rng", own["rng"]).bit_generator.state,
        "replay": old.get("replay"),
    }
    if found := own["normaliser"]:
        agent["normalizer"] = vars(found._moments) | {"shift": found.mean, "scale": found.scale}
    if found := own.get("reward_scaler"):
        agent["reward_scaler"] = vars(found._moments) | {"returns": found._returns}
    envs = [_episode(episode, codec, engine) for runner in old["runners"] for episode in runner]
    if engine == "fast" and agent["replay"]:
        agent["replay"] = _replay(agent["replay"], codec, len(envs))
    state = {"env_steps": own["env_steps"], "agent": agent, "envs": envs}
    return {"tally": saved["tally"], "engine": state}


def _adam(learner: dict[str, Any], weights: dict[str, np.ndarray]) -> dict[str, Any]:
    names = [name for name in weights if name.partition(".")[0] not in ("mean", "scale", "target")]
    if "adam" not in learner:  # The stock engine's, by the parameters' positions.
        [optimizer] = learner["optimizer"].values()
        return {
            names[index]: {"mean": s["exp_avg"], "square": s["exp_avg_sq"], "steps": int(s["step"])}
            for index, s in optimizer["state"]["state"].items()
        }
    found, start, (mean, square, steps) = {}, 0, learner["adam"]
    for name in sorted(names, key=lambda name: name == "log_std"):
        shape = weights[name].shape
        part, start = slice(start, start + math.prod(shape)), start + math.prod(shape)
        moments = {"mean": mean[part], "square": square[part]}
        found[name] = {k: v.reshape(shape[::-1]).T for k, v in moments.items()} | {"steps": steps}
    return found


def _episode(saved: Any, codec: ObservationCodec, engine: str) -> dict[str, Any]:
    if engine == "stock":
        return {"episode_index": saved}
    episode = dict(
        zip(("episode_index", "actions", "observation", "episode_return"), saved, strict=True)
    )
    return episode | {"observation": _rows(episode["observation"][None], codec)[0]}


def _replay(saved: dict[str, Any], codec: ObservationCodec, num_envs: int) -> dict[str, Any]:
    arrays = {name.lstrip("_"): array for name, array in saved["arrays"].items()}
    after = arrays.pop("next_observations")
    truncated = np.flatnonzero(~arrays["goes_on"] & (arrays["alive"] == 1))
    newest = np.arange(saved["added"] - num_envs, saved["added"]) % len(after)
    tree = saved["priorities"]
    return arrays | {
        "added": saved["added"],
        "priorities": tree and {"leaves": tree._sums[0].ravel(), "highest": tree._highest},
        "observations": [_rows(arrays["observations"], codec)],
        "newest": _rows(after[newest], codec),
        "truncated_rows": truncated,
        "truncated_on": [_rows(after[truncated], codec)],
    }


def _rows(vectors: np.ndarray, codec: ObservationCodec) -> np.ndarray:
    """Discrete values were stored one-hot."""
    columns = []
    for part in codec.parts:
        own = vectors[:, part.offset : part.offset + part.size]
        if part.kind == "one_hot":
            choices = np.split(own, np.cumsum(part.sizes)[:-1], axis=1)
            own = np.stack([one_hot.argmax(axis=1) for one_hot in choices], axis=1)
        columns.append(own)
    return np.concatenate(columns, axis=1, dtype=np.float32)
