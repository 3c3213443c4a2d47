"""Each kind of env with many agents, from ``check`` to a result, with no setting of its own."""

from pathlib import Path

import imageio.v3 as iio
import pytest

import rlsweep

pytestmark = pytest.mark.slow

GAMES = Path(__file__).parents[1] / "data" / "games.py"


def checked(capsys, env, **config):
    rlsweep.check({"env": env, "env_config": config, "algorithm": "ppo", "steps": 1000})
    return " ".join(capsys.readouterr().err.split())


def trained(folder, env, steps=512, **config):
    evaluation = {"episodes": 4, "final_episodes": 40}
    settings = {"env": env, "env_config": config, "algorithm": "ppo", "steps": steps, "seeds": 1}
    return rlsweep.run(settings | {"evaluation": evaluation}, out=folder, in_process=True)


def test_a_turn_based_game_with_masks_trains_one_policy(tmp_path, capsys):
    env = "pettingzoo.classic.tictactoe.tictactoe:env"
    said = checked(capsys, env)
    assert "no faults found" in said and "by self-play" in said and "camera" not in said
    assert "player_1 and player_2 take turns, and share one policy" in said
    episodes = trained(tmp_path, env).episodes
    # PettingZoo ends a game on an illegal move, with -1 for the one and 0 for the other.
    assert (episodes["return.player_1"] == -episodes["return.player_2"]).all() and len(episodes)


def test_agents_whose_spaces_differ_get_a_policy_for_each_side(tmp_path, capsys):
    config = {"sees": {"b": 3}}
    said = checked(capsys, f"{GAMES}:Drawn", **config)
    assert "a: 1 value; b: 3 values" in said and "each role gets a policy: a and b" in said
    results = trained(tmp_path / "out", f"{GAMES}:Drawn", **config)
    assert rlsweep.load_policy(results, agent="b")([0, 0, 0]) in range(5)
    assert rlsweep.load_policy(results, agent="a")([0]) in range(5)
    frames = iio.imread(results.video(tmp_path / "game.gif", episodes=1))
    assert sorted({int(frame.mean()) for frame in frames}) == [0, 40, 80, 120, 160, 200]


def test_a_zero_sum_game_is_not_said_to_have_no_reward(tmp_path, capsys):
    assert "They compete, a against b" in checked(capsys, f"{GAMES}:Numbers")
    results = trained(tmp_path, f"{GAMES}:Numbers", steps=20_480)
    said = "".join(capsys.readouterr()) + results.summary(verbose=True)
    assert "They compete" in said and "never saw a reward" not in said
    # Always naming 4 gains 4 in five rounds against random play.
    assert results.trials["final_return"].item() > 3


def test_rllibs_multi_agent_env_trains_one_policy(tmp_path, capsys):
    said = checked(capsys, f"{GAMES}:rllib_pair")
    assert "0 and 1 act at once, and share one policy" in said and "no competition" in said
    assert trained(tmp_path, f"{GAMES}:rllib_pair", steps=2048).trials["final_return"].item() == 5
