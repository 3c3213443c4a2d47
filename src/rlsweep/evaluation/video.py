"""Films a policy's episodes as a GIF or an MP4."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.errors import InputError
from rlsweep.evaluation.scoring import score
from rlsweep.networks.policy import Policy

DEFAULT_FPS = 30
MAX_GIF_FPS = 50  # Viewers slow down anything faster.
_NEEDS = {".gif": ("imageio",), ".mp4": ("imageio", "imageio_ffmpeg")}


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in _NEEDS:
        raise InputError(str(path), "a video is a GIF or an MP4.", "End its name in .gif or .mp4.")
    if not all(map(find_spec, _NEEDS[path.suffix.lower()])):
        remedy = "Install it: pip install imageio imageio-ffmpeg"
        raise InputError(str(path), "writing a video needs imageio.", remedy)


def film(
    policy: Policy, env: SeededEnv, episodes: Iterable[int], path: Path, sample: bool = False
) -> int:
    """Plays the episodes in an env made with ``render_mode="rgb_array"``; returns the frames."""
    import imageio.v2 as imageio

    check_video_path(path)
    fps = env.env.metadata.get("render_fps") or DEFAULT_FPS
    options: dict[str, Any] = {"fps": fps, "macro_block_size": 1}
    if path.suffix.lower() == ".gif":
        options = {"duration": 1000 / min(fps, MAX_GIF_FPS), "loop": 0}
    else:
        options["output_params"] = [
            "-vf",
            "pad=ceil(iw/2)*2:ceil(ih/2)*2",
        ]  # H.264 needs even sides.
    writer, frames = None, 0

    def shoot() -> None:
        nonlocal writer, frames
        frame = _frame(env)
        if writer is None:
            path.parent.mkdir(parents=True, exist_ok=True)
            writer = imageio.get_writer(path, **options)
        writer.append_data(frame)
        frames += 1

    try:
        score(policy, env, episodes, after_step=shoot, sample=sample)
    finally:
        if writer is not None:
            writer.close()
    return frames


def _frame(env: SeededEnv) -> np.ndarray:
    declared = "rgb_array" in env.env.metadata.get("render_modes", ())
    frame = env.render() if declared else None
    if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.dtype == np.uint8):
        raise InputError(
            env.resolved.facts.name,
            "this env does not render pictures, so there is nothing to film.",
            'List "rgb_array" in its metadata["render_modes"], and return a uint8 array of shape '
            "(height, width, 3) from render.",
        )
    return frame.copy()
