"""Draws crossing.gif from the demo's results: python docs/images/crossing.py results/quickstart"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from runpy import run_path
from typing import Any

from PIL import Image, ImageDraw

import rlsweep

ENVS = Path(__file__).parents[2] / "envs"
CAPTION_PIXELS, GAP_PIXELS = 28, 8
Crossing = run_path(str(ENVS / "crossing.py"))["Crossing"]


def frames(name: str, act: Callable[[Any], Any]) -> Iterator[Image.Image]:
    env = Crossing()
    (observation, _), total, is_over = env.reset(seed=0), 0.0, False
    while not is_over:
        observation, reward, _, is_over, _ = env.step(act(observation))
        total += reward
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
    agent = frames("trained agent", rlsweep.load_policy(sys.argv[1]))
    rule = frames("the usual rule", run_path(str(ENVS / "crossing_rules.py"))["when_clear"])
    first, *rest = map(beside, agent, rule)
    durations = [250] * len(rest) + [2000]
    path = Path(__file__).with_suffix(".gif")
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0)
