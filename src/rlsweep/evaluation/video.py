"""Films a policy's episodes as a GIF or an MP4."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import TimeStep
from rlsweep.errors import InputError
from rlsweep.evaluation.scoring import Player, random_player, score
from rlsweep.evaluation.sides import Act
from rlsweep.networks.policy import Policy

DEFAULT_FPS, TURNS_PER_SECOND = 30, 2
MAX_GIF_FPS = 50  # Viewers slow down anything faster.
_CELL, _FONT_SIZE = np.array([18, 30]), 26
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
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
    """Plays the episodes in an env that renders pictures or text; returns the frames."""
    import imageio.v2 as imageio

    check_video_path(path)
    by_turns = env.resolved.facts.turn_based
    fps = env.env.metadata.get("render_fps") or (TURNS_PER_SECOND if by_turns else DEFAULT_FPS)
    options: dict[str, Any] = {"fps": fps, "macro_block_size": 1}
    if path.suffix.lower() == ".gif":
        options = {"duration": 1000 / min(fps, MAX_GIF_FPS), "loop": 0}
    else:
        options["output_params"] = [
            "-vf",
            "pad=ceil(iw/2)*2:ceil(ih/2)*2",
        ]  # H.264 needs even sides.
    writer, frames, texts = None, 0, list[str]()

    def write(frame: np.ndarray) -> None:
        nonlocal writer, frames
        if writer is None:
            path.parent.mkdir(parents=True, exist_ok=True)
            writer = imageio.get_writer(path, **options)
        writer.append_data(frame)
        frames += 1

    def shoot() -> None:
        if isinstance(frame := _frame(env), str):
            texts.append(frame)  # The longest sets the size of all.
        else:
            write(frame)

    opponent = _preceded(random_player(env.resolved), shoot) if by_turns else None
    try:
        score(policy, env, episodes, shoot, sample, opponent)
        for picture in _typeset(texts):
            write(picture)
    finally:
        if writer is not None:
            writer.close()
    return frames


def _preceded(player: Player, call: Callable[[], None]) -> Player:
    """An opponent moves within a step, so the position that it meets needs a frame of its own."""

    def act(actor: Act, step: TimeStep) -> Any:
        call()
        return actor(step)

    return Player(player.name, lambda rows, seed: partial(act, player.new_actor(rows, seed)))


def _frame(env: SeededEnv) -> np.ndarray | str:
    modes, frame = env.env.metadata.get("render_modes", ()), None
    if {"rgb_array", "ansi"} & set(modes) or (env.resolved.facts.agents and not modes):
        frame = env.render()
    if isinstance(frame, str):
        return frame
    if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.dtype == np.uint8):
        raise InputError(
            env.resolved.facts.name,
            "this env does not render pictures, so there is nothing to film.",
            'List "rgb_array" in its metadata["render_modes"], and return a uint8 array of shape '
            "(height, width, 3) from render.",
        )
    return frame.copy()


def _typeset(texts: list[str]) -> Iterator[np.ndarray]:
    """Pictures of one size, with a cell for each character as in a terminal."""
    from PIL import Image, ImageDraw

    pages = [_COLOUR.sub("", text).strip("\n").expandtabs().split("\n") for text in texts]
    columns = max((len(line) for page in pages for line in page), default=0)
    size = _CELL * (columns + 2, max(map(len, pages), default=0) + 2)
    for page in pages:
        draw = ImageDraw.Draw(image := Image.new("RGB", size.tolist(), "white"))
        for row, line in enumerate(page):
            for column, character in enumerate(line):
                centre = _CELL * (column + 1.5, row + 1.5)
                draw.text(centre.tolist(), character, "black", anchor="mm", font_size=_FONT_SIZE)
        yield np.asarray(image)
