"""What the check says of a user's network, and the line that it names."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.user_code import UserNetwork, load_code
from rlsweep.errors import InputError
from rlsweep.networks.user_check import check_network

MODULES = Path(__file__).with_name("faulty_modules.py")
CODEC = ObservationCodec.from_space(spaces.Box(-1, 1, (3, 4)))
ROWS = np.random.default_rng(0).uniform(-1, 1, (40, 12)).astype(np.float32)


@cache
def code():
    return load_code(f"{MODULES}:Sound", MODULES.parent, "network")


def check(name, rows=ROWS):
    network = UserNetwork(replace(code(), target=code().target.replace("Sound", name)))
    return check_network(network, CODEC, rows, {"network": "a.yaml:3"})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Unpooled", "returns the shape [7, 3, 8], not a float tensor of [7, features]"),
        ("Squeezed", "returns the shape [8], not a float tensor of [1, features]"),
        ("WithValue", "returns a tuple"),
        ("TooNarrow", "was given observation as float32 [7, 3, 4]"),
        ("Detached", "detach passes no gradient, so item.weight, item.bias would never learn"),
        ("PlainList", "nn.ModuleList"),
        ("RootOfZero", "sqrt has a gradient that is not finite"),
        ("EmptySoftmax", "softmax gives NaN"),
        ("Normed", "the layer layers.2 (BatchNorm1d) mixes the rows"),
        ("AcrossTheBatch", "the layer attend (MultiheadAttention) mixes the rows"),
        ("Centred", "mean mixes the rows"),
        ("Noisy", "dropout gives other values"),
        ("Remembering", "keep nothing between calls"),
        ("WithoutSpace", "Take the space as its first argument"),
        ("NoModule", "no torch Module"),
    ],
)
def test_a_fault_is_named_with_its_line(name, words):
    lines = MODULES.read_text().splitlines()
    [number] = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {name}"))
    with pytest.raises(InputError) as caught:
        check(name)
    assert f"faulty_modules.py:{number}: " in str(caught.value)
    assert words in str(caught.value)


@pytest.mark.parametrize("rows", [ROWS, ROWS[:1]], ids=["many", "one"])
@pytest.mark.parametrize(("name", "features"), [("Sound", 8), ("Elaborate", 5), ("Weightless", 12)])
def test_a_sound_network_passes_and_leaves_the_generator_alone(name, features, rows):
    before = torch.get_rng_state()
    report = check(name, rows)
    assert (report.features, report.warnings) == (features, [])
    assert torch.equal(before, torch.get_rng_state())


def test_unused_weights_are_only_a_warning():
    report = check("Unused")
    [warning] = report.warnings
    assert "no gradient to head.weight, head.bias" in warning
    assert (report.weights, report.activations) == (40 + 18, 3 * 8 + 8)
