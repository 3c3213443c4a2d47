"""Plays a few of a policy's final episodes again, and keeps what the report shows of them.

The results are plain values in the shapes of ``results/clips.py``, whose imports would slow the
child process that films.
"""

import base64
import ctypes
import io
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Record, TimeStep
from rlsweep.envs.faults import one_line
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream
from rlsweep.envs.user_code import UserNetwork
from rlsweep.errors import EnvTimeoutError, InputError, RlsweepError
from rlsweep.evaluation.scoring import Player, TranscribedEnv, policy_player, random_player
from rlsweep.evaluation.video import frame_of, play_filmed, render_fps, render_modes
from rlsweep.networks.policy_file import read_policy

MOST_FRAMES, MOST_TRACED_STEPS, MOST_SERIES = 100, 200, 6
LONGEST_SIDE, MOST_LINES, MOST_COLUMNS = 400, 60, 200
MOST_CHARACTERS = 16_000
"""In a frame, with its colour codes."""
_HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "MPLBACKEND": "agg"}


class _OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class Filming:
    env: ResolvedEnv
    seed: int
    policy: bytes
    network: UserNetwork | None
    episodes: dict[str, Record]
    """The ``leader``'s final episode to show, and perhaps its ``worst``, each with its index."""
    timeout_s: float
    episode_s: float
    """An episode whose steps take longer is cut, and one whose frames would is thinned."""

    def trace(self) -> Record:
        """The actions and rewards of the ``leader``'s episode, and the modes to film it in."""
        with closing(TranscribedEnv(self.env, self.seed, Stream.FINAL, 0, self.timeout_s)) as env:
            episode = self._play(self._leader(), env, self.episodes["leader"])
            [transcript] = env.transcripts.values()
            return {"trace": episode | self._series(transcript), "modes": render_modes(env)}

    def film(self) -> Record:
        """Clips in the first mode that works, or else why there are none."""
        faults: list[Record] = []
        with closing(self._open(None)) as env:
            modes = render_modes(env)
        for mode in modes:
            try:
                with closing(self._open(mode)) as env:
                    return {"clips": self._clips(env), "fps": render_fps(env)}
            except Exception as error:  # Pillow's too, for a picture of the wrong shape.
                faults.append(fault_of(error))
        return faults[0] if faults else {}

    def _open(self, render_mode: str | None) -> SeededEnv:
        return SeededEnv(self.env, self.seed, Stream.FINAL, 0, self.timeout_s, render_mode)

    def _leader(self) -> Player:
        return policy_player(read_policy(self.policy, network=self.network))

    def _clips(self, env: SeededEnv) -> dict[str, Record]:
        leader, random = self._leader(), random_player(self.env)
        clips = {name: self._clip(leader, env, episode) for name, episode in self.episodes.items()}
        start = {"episode": self.episodes["leader"]["episode"]}
        most_steps = max(clips["leader"]["episode_length"], MOST_FRAMES)
        return clips | {"random": self._clip(random, env, start, most_steps)}

    def _clip(
        self, player: Player, env: SeededEnv, episode: Record, most_steps: float = math.inf
    ) -> Record:
        length = episode.get("episode_length") or self._play(player, env, episode)["episode_length"]
        camera = _Camera(env, min(length, most_steps), self.episode_s)
        played = self._play(player, env, episode, camera)
        camera.shoot(last=True)
        return played | {"frames": camera.frames, "size": camera.size}

    def _play(
        self, player: Player, env: SeededEnv, episode: Record, camera: "_Camera | None" = None
    ) -> Record:
        deadline = math.inf

        def after_step() -> None:
            nonlocal deadline
            deadline = min(deadline, time.monotonic() + self.episode_s)
            deadline += camera.shoot() if camera else 0
            if time.monotonic() > deadline:
                raise _OutOfTimeError

        with suppress(_OutOfTimeError):
            [row] = play_filmed(player, env, [episode["episode"]], after_step)
            compared = [key for key in ("trajectory", "episode_return") if key in episode]
            return {
                **{key: str(row[key]) for key in ("side", "outcome") if key in row},
                **{key: row[key] for key in ("episode_return", "episode_length")},
                "repeated": all(row[key] == episode[key] for key in compared),
            }
        return {"episode_length": env.episode_length}

    def _series(self, transcript: list[tuple[Any, TimeStep]]) -> Record:
        padding, agents = self.env.padding, self.env.facts.agents
        actions: dict[str, dict[int, float]] = {}
        rewards: dict[str, dict[int, float]] = {}

        def agent(step: TimeStep, row: int) -> tuple[str, int]:
            if step.agents is None or step.agents[row] < 0:
                return f"agent {step.ids[row]}" * (len(step.ids) > 1), 0
            return agents[step.agents[row]], padding.role_of[step.agents[row]]

        steps = pairwise(transcript[: MOST_TRACED_STEPS + 1])
        for at, ((_, before), (taken, after)) in enumerate(steps, 1):
            for row in np.flatnonzero(before.acts).tolist():
                name, role = agent(before, row)
                action = padding.roles[role].actions.decode(padding.action(role, taken[row]))
                for part, value in _components(action, name or "action"):
                    actions.setdefault(part, {})[at] = value
            for row, reward in enumerate(after.rewards):
                rewards.setdefault(agent(after, row)[0] or "reward", {})[at] = float(reward)
        return {
            "actions": dict(list(actions.items())[:MOST_SERIES]),
            "rewards": dict(list(rewards.items())[:MOST_SERIES]),
            "left_out": max(0, len(actions) - MOST_SERIES),
            "whole": len(transcript) <= MOST_TRACED_STEPS + 1,
            "discrete": not any(role.actions.continuous for role in padding.roles),
        }


class _Camera:
    """Spreads its frames over ``length`` steps, with fewer if they would outlast ``seconds``."""

    def __init__(self, env: SeededEnv, length: float, seconds: float) -> None:
        self._env, self._length, self._left_s, self._due = env, length, seconds, 0.0
        self._costs_s: list[float] = []
        self.frames: dict[int, str] = {}
        self.size: tuple[int, int] | None = None

    def shoot(self, last: bool = False) -> float:
        """Returns the seconds that it took."""
        step, started = self._env.episode_length, time.monotonic()
        if step in self.frames or step > self._length or (step < self._due and not last):
            return 0.0
        frame = frame_of(self._env)
        self.frames[step] = _cropped(frame) if isinstance(frame, str) else self._encoded(frame)
        cost_s, stride = time.monotonic() - started, self._length / MOST_FRAMES
        if step:  # The first frame also starts the renderer.
            self._costs_s.append(cost_s)
            self._left_s -= cost_s
            affordable = max(1.0, self._left_s / max(fmean(self._costs_s), 1e-6))
            stride = max(stride, (self._length - step) / affordable)
        self._due = min(step + stride, self._length)
        return cost_s

    def _encoded(self, frame: np.ndarray) -> str:
        from PIL import Image

        image = Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
        is_small = max(image.size) <= LONGEST_SIDE
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BOX)
        self.size = self.size or image.size
        # Flat colours are both sharper and smaller without loss.
        lossless = is_small and (max(image.size) <= 100 or image.getcolors() is not None)
        image.save(file := io.BytesIO(), "webp", lossless=lossless, method=int(lossless))
        return base64.b64encode(file.getvalue()).decode()


def fault_of(error: Exception) -> Record:
    """In a line. Installing a package may mend it, but to wait for a hang again is not worth it."""
    text = str(error) if isinstance(error, RlsweepError) else one_line(error)
    lines = text.splitlines() if isinstance(error, InputError) else text.splitlines()[:1]
    problem = " ".join(line.strip() for line in lines)[:400]
    return {"problem": problem, "try_again": not isinstance(error, EnvTimeoutError)}


def headless(call: Callable[[], Record]) -> Record:
    """For a child process, which is left with no display, and no output to bury the table."""
    os.environ.update(_HEADLESS)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        os.environ.pop(name, None)
    with suppress(OSError):  # On Linux, MuJoCo's default needs a display.
        ctypes.CDLL("libEGL.so.1")
        os.environ.setdefault("MUJOCO_GL", "egl")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    return call()


def _cropped(text: str) -> str:
    lines = text[:MOST_CHARACTERS].expandtabs().strip("\n").splitlines()[:MOST_LINES]
    return "\n".join(line if "\x1b" in line else line[:MOST_COLUMNS] for line in lines)


def _components(action: Any, name: str) -> Iterator[tuple[str, float]]:
    if isinstance(action, Mapping | tuple):
        for key, part in action.items() if isinstance(action, Mapping) else enumerate(action):
            yield from _components(part, f"{name}.{key}")
        return
    values = np.ravel(action).tolist()
    for n, value in enumerate(values):
        yield f"{name}[{n}]" if len(values) > 1 else name, float(value)
