"""Reading a checkpoint of format 1, which was a pickle, as the state that is saved today."""

import math
import pickle
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from rlsweep.training.job import Job


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Our classes of that time come back as their bare fields."""
        if not module.startswith("rlsweep."):
            return super().find_class(module, name)
        return _OpenEpisode if name == "OpenEpisode" else SimpleNamespace


class _OpenEpisode(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> "_OpenEpisode":
        return super().__new__(cls, fields)


def read_pickled_checkpoint(file: BinaryIO, job: Job) -> dict[str, Any]:
    saved = _Unpickler(file).load()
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
    envs = [_episode(episode, job) for runner in old["runners"] for episode in runner]
    if job.engine == "fast" and agent["replay"]:
        agent["replay"] = _replay(agent["replay"], job)
    engine = {"env_steps": own["env_steps"], "agent": agent, "envs": envs}
    return {"tally": saved["tally"], "engine": engine}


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


def _episode(saved: Any, job: Job) -> dict[str, Any]:
    if job.engine == "stock":
        return {"episode_index": saved}
    episode = dict(
        zip(("episode_index", "actions", "observation", "episode_return"), saved, strict=True)
    )
    return episode | {"observation": _rows(episode["observation"][None], job)[0]}


def _replay(saved: dict[str, Any], job: Job) -> dict[str, Any]:
    arrays = {name.lstrip("_"): array for name, array in saved["arrays"].items()}
    after, num_envs = arrays.pop("next_observations"), job.batch.num_envs
    truncated = np.flatnonzero(~arrays["goes_on"] & (arrays["alive"] == 1))
    newest = np.arange(saved["added"] - num_envs, saved["added"]) % len(after)
    tree = saved["priorities"]
    return arrays | {
        "added": saved["added"],
        "priorities": tree and {"leaves": tree._sums[0].ravel(), "highest": tree._highest},
        "observations": [_rows(arrays["observations"], job)],
        "newest": _rows(after[newest], job),
        "truncated_rows": truncated,
        "truncated_on": [_rows(after[truncated], job)],
    }


def _rows(vectors: np.ndarray, job: Job) -> np.ndarray:
    """Discrete values were stored one-hot."""
    columns = []
    for part in job.resolved.observations.parts:
        own = vectors[:, part.offset : part.offset + part.size]
        if part.kind == "one_hot":
            choices = np.split(own, np.cumsum(part.sizes)[:-1], axis=1)
            own = np.stack([one_hot.argmax(axis=1) for one_hot in choices], axis=1)
        columns.append(own)
    return np.concatenate(columns, axis=1, dtype=np.float32)
