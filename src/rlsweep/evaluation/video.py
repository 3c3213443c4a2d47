"""Films a player's episodes, and writes them as a GIF or an MP4."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rlsweep.envs.adapters.env_adapter import innermost
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Record, TimeStep
from rlsweep.envs.seeds import global_random_state_kept
from rlsweep.errors import InputError
from rlsweep.evaluation.scoring import Player, play, policy_player, random_player
from rlsweep.evaluation.sides import Act
from rlsweep.networks.policy import Policy

DEFAULT_FPS, TURNS_PER_SECOND = 30, 2
MAX_GIF_FPS = 50  # Viewers slow down anything faster.
HOW_TO_RENDER = (
    'List "rgb_array" in its metadata["render_modes"], and return a uint8 array of shape '
    "(height, width, 3) from render."
)
_CELL, _FONT_SIZE = np.array([18, 30]), 26
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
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
    fps = render_fps(env)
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
        if isinstance(frame := frame_of(env), str):
            texts.append(frame)  # The longest sets the size of all.
        else:
            write(frame)

    try:
        play_filmed(policy_player(policy, sample=sample), env, episodes, shoot)
        for picture in _typeset(texts):
            write(picture)
    finally:
        if writer is not None:
            writer.close()
    return frames


def render_modes(env: SeededEnv) -> list[str]:
    """Those that open no window, pictures first. An env of many agents need not list any."""
    modes = env.env.metadata.get("render_modes") or ()
    if not modes and env.resolved.facts.agents and hasattr(innermost(env.env), "render"):
        return ["rgb_array"]
    return [mode for mode in ("rgb_array", "ansi") if mode in modes]


def render_fps(env: SeededEnv) -> float:
    usual = TURNS_PER_SECOND if env.resolved.facts.turn_based else DEFAULT_FPS
    return float(env.env.metadata.get("render_fps") or usual)


def play_filmed(
    player: Player, env: SeededEnv, episodes: Iterable[int], shoot: Callable[[], None]
) -> list[Record]:
    """``play``, with a call of ``shoot`` at each position."""
    by_turns = env.resolved.facts.turn_based
    opponent = _preceded(random_player(env.resolved), shoot) if by_turns else None
    return play(player, env, episodes, shoot, opponent)


def _preceded(player: Player, call: Callable[[], None]) -> Player:
    """An opponent moves within a step, so the position that it meets needs a frame of its own."""

    def act(actor: Act, step: TimeStep) -> Any:
        call()
        return actor(step)

    return Player(player.name, lambda rows, seed: partial(act, player.new_actor(rows, seed)))


def frame_of(env: SeededEnv) -> np.ndarray | str:
    """A picture, or the text that it returns or prints."""
    with redirect_stdout(printed := io.StringIO()), global_random_state_kept():
        frame = env.render() if render_modes(env) else None
    if frame is None and printed.getvalue():
        return printed.getvalue()
    if isinstance(frame, str):
        return frame
    if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.dtype == np.uint8):
        cause = "this env does not render pictures, so there is nothing to film."
        raise InputError(env.resolved.facts.name, cause, HOW_TO_RENDER)
    return frame.copy()


def _typeset(texts: list[str]) -> Iterator[np.ndarray]:
    """Pictures of one size, with a cell for each character as in a terminal."""
    from PIL import Image, ImageDraw

    pages = [COLOUR_CODE.sub("", text).strip("\n").expandtabs().split("\n") for text in texts]
    columns = max((len(line) for page in pages for line in page), default=0)
    size = _CELL * (columns + 2, max(map(len, pages), default=0) + 2)
    for page in pages:
        draw = ImageDraw.Draw(image := Image.new("RGB", size.tolist(), "white"))
        for row, line in enumerate(page):
            for column, character in enumerate(line):
                centre = _CELL * (column + 1.5, row + 1.5)
                draw.text(centre.tolist(), character, "black", anchor="mm", font_size=_FONT_SIZE)
        yield np.asarray(image)
