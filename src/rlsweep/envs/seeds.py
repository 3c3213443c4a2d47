"""Every random stream of a trial, derived from its seed and never from a worker."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np

_EPISODE, _GENERATOR = 1, 2


class Stream(IntEnum):
    """What the randomness is for. The values are part of every recorded result."""

    TRAIN = 1
    SELECT = 2  # periodic evaluation, which picks a candidate for the best policy
    FINAL = 3  # the final score
    FRESH = 4  # the `evaluate` command
    CHECK = 5
    WEIGHTS = 6
    ACTIONS = 7
    LEARNER = 8
    PROCESS = 9
    VALIDATE = 10  # whether to sample actions, and whether the best policy beats the last
    TEST = 11  # the test env's score
    DEMONSTRATE = 12


def episode_seed(trial_seed: int, stream: Stream, env_index: int, episode_index: int) -> int:
    """The seed of one reset. It has 31 bits, so ``np.random.seed`` and a C ``int`` accept it."""
    sequence = _sequence(_EPISODE, trial_seed, stream, env_index, episode_index)
    return int(sequence.generate_state(1)[0]) >> 1


def generator(trial_seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(_sequence(_GENERATOR, trial_seed, stream, index, 0))


def _sequence(use: int, seed: int, stream: int, first: int, second: int) -> np.random.SeedSequence:
    # SeedSequence pads with zeros and splits large integers into words, so keys of different
    # lengths can collide. These always have the same length.
    high, low = divmod(int(seed) % 2**64, 2**32)
    return np.random.SeedSequence(np.array([use, stream, high, low, first, second], np.uint32))


@contextmanager
def global_random_state_kept() -> Iterator[None]:
    """Undoes whatever the block does to Python's and NumPy's global generators."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def seed_global_random_state(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
