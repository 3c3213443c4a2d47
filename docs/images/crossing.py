"""Draws crossing.gif from the demo's results: python docs/images/crossing.py results/quickstart

Of 51 episodes, it shows the one with the agent's median gain over the rule.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from runpy import run_path
from typing import Any

from PIL import Image, ImageDraw

import rlsweep

ENVS = Path(__file__).parents[2] / "envs"
CAPTION_PIXELS, GAP_PIXELS = 28, 8
Act = Callable[[Any], Any]
Crossing = run_path(str(ENVS / "crossing.py"))["Crossing"]


def play(act: Act, seed: int) -> Iterator[tuple[Any, float]]:
    """The env and the return so far, after each step."""
    env = Crossing()
    (observation, _), total, is_over = env.reset(seed=seed), 0.0, False
    while not is_over:
        observation, reward, _, is_over, _ = env.step(act(observation))
        total += reward
        yield env, total


def episode_return(act: Act, seed: int) -> float:
    return list(play(act, seed))[-1][1]


def frames(name: str, act: Act, seed: int) -> Iterator[Image.Image]:
    for env, total in play(act, seed):
        picture = Image.fromarray(env.render())
        frame = Image.new("RGB", (picture.width, picture.height + CAPTION_PIXELS), "white")
        frame.paste(picture, (0, CAPTION_PIXELS))
        draw = ImageDraw.Draw(frame)
        draw.text((4, 4), name, "black", font_size=16)
        draw.text((picture.width - 4, 4), f"return {total:.0f}", "black", anchor="ra", font_size=16)
        yield frame


def beside(left: Image.Image, right: Image.Image) -> Image.Image:
    both = Image.new("RGB", (2 * left.width + GAP_PIXELS, left.height), "white")
    both.paste(left)
    both.paste(right, (left.width + GAP_PIXELS, 0))
    return both


if __name__ == "__main__":
    agent = rlsweep.load_policy(sys.argv[1])
    rule = run_path(str(ENVS / "crossing_rules.py"))["when_clear"]
    seed = sorted(range(51), key=lambda s: episode_return(agent, s) - episode_return(rule, s))[25]
    sides = frames("trained agent", agent, seed), frames("the usual rule", rule, seed)
    first, *rest = map(beside, *sides)
    durations = [250] * len(rest) + [2000]
    path = Path(__file__).with_suffix(".gif")
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0)
