from itertools import product

from rlsweep.envs.seeds import Stream, episode_seed, generator


def test_no_two_resets_share_a_seed_and_all_fit_a_c_int():
    keys = list(product([0, 1, 2**32], Stream, range(4), range(8)))
    seeds = {episode_seed(*key) for key in keys}
    assert len(seeds) == len(keys)
    assert min(seeds) >= 0 and max(seeds) < 2**31


def test_generators_repeat_and_differ_by_every_part_of_their_key():
    keys = list(product([0, 1, 2**32], Stream, range(3)))
    draws = [generator(*key).integers(2**62) for key in keys]
    assert len(set(draws)) == len(keys)
    assert draws == [generator(*key).integers(2**62) for key in keys]
