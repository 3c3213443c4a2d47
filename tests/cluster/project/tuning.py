from pathlib import Path


def reward_scale():
    return float(Path(__file__).with_name("scale.txt").read_text())
