"""A person plays a trained game, and a program loads, scores and exports its policies."""

import re
import runpy
import signal
import sys
from functools import partial
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import onnxruntime
import pytest
from commands import RLSWEEP, command_here, rlsweep_command
from typer.testing import CliRunner

import rlsweep
from rlsweep import InputError
from rlsweep.cli.main import app

ROOT = Path(__file__).parents[2]
TIC_TAC_TOE = ROOT / "envs" / "tic_tac_toe.py"
DUELS = ROOT / "tests" / "data" / "duels.py"
BRIEFLY = {
    "algorithm": "ppo",
    "steps": 60,
    "seeds": 1,
    "num_envs": 2,
    "params": {"steps_per_round": 20, "minibatch_size": 10, "hiddens": [8]},
    "evaluation": {"every": 60, "episodes": 2, "final_episodes": 4},
}
# Whatever the policy plays, the lowest free cell is among these.
EVERY_CELL = "".join(f"{cell}\n" for cell in range(9))

pytestmark = pytest.mark.slow


def trained(factory, env, **settings):
    experiment = BRIEFLY | {"env": env} | settings
    return rlsweep.run(experiment, out=factory.mktemp("game"), in_process=True)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    baselines = {"perfect": f"{ROOT}/envs/tic_tac_toe_rules.py:perfect"}
    return trained(tmp_path_factory, f"{TIC_TAC_TOE}:TicTacToe", seeds=2, baselines=baselines)


@pytest.fixture(scope="module")
def pennies(tmp_path_factory):
    return trained(tmp_path_factory, f"{DUELS}:Pennies", roles="shared")


@pytest.fixture(scope="module")
def penalty(tmp_path_factory):
    return trained(tmp_path_factory, f"{DUELS}:Penalty")


def played(results, typed, *flags):
    done = CliRunner().invoke(app, ["play", results.path, *flags], typed, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_wrong_keys_cost_no_turn_and_the_end_of_input_stops_it(board):
    wrong = ["x", "9", "-1", "4.5", "nan", "1 2", "\x1b[A", "é"]
    typed = "\n".join([*wrong, "", "4", "4", ""])
    done = rlsweep_command("play", board.path, input=typed)
    assert done.stdout.count("That is not a legal move.") == len(wrong) + 1 and not done.stderr
    [reply] = re.findall(r"O plays (\d)\.", done.stdout)
    free = ", ".join(str(cell) for cell in range(9) if cell not in (4, int(reply)))
    assert done.stdout.endswith(f"Your move ({free}): \n")
    assert " X .     3 4 5" in done.stdout.replace("O", ".")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminal")
def test_ctrl_c_in_a_terminal_stops_it_calmly(board):
    import pexpect

    arguments = [*RLSWEEP[1:], "play", board.path, "--agent=O"]
    # Tests that run in a shell's background would hand down an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    terminal = pexpect.spawn(RLSWEEP[0], arguments, encoding="utf-8", timeout=120, preexec_fn=heed)
    terminal.expect(r"(?s)X plays \d.*Your move")
    terminal.sendintr()
    assert "Traceback" not in terminal.read() and terminal.wait() == 0


def test_the_result_is_the_boards_and_the_seats_take_turns(board):
    text = played(board, (EVERY_CELL + "y\n") * 2)
    games = re.findall(r"(?s)You are (\w)\.(.*?)\n\n([\w ]+)\. Returns", text)
    assert [seat for seat, *_ in games] == ["X", "O"]
    lines = runpy.run_path(str(TIC_TAC_TOE))["LINES"]
    for seat, shown, result in games:
        cells = np.array(re.findall(r"[XO.]", "".join(shown.splitlines()[-3:])))
        winner = next((mark for mark in "XO" if (cells[lines] == mark).all(axis=1).any()), None)
        assert result == {None: "It is a draw", seat: "You win"}.get(winner, "You lose")
    counts = [text.count(words) for words in ("You win.", "It is a draw.", "You lose.")]
    assert text.endswith("You won {}, drew {} and lost {}.\n".format(*counts))


def test_the_trial_can_be_chosen_and_a_seed_repeats_the_game(board):
    flags = "--where=seed=1", "--sample", "--agent=O"
    first, again, *others = (played(board, EVERY_CELL, *flags, f"--seed={n}") for n in (0, 0, 1, 2))
    assert board.where(seed=1).trials["trial"].item() in first
    assert first == again and set(others) != {first}


def test_a_hidden_move_is_told_only_after_the_game(pennies):
    before, after = played(pennies, "0\n1\nn\n", "--agent=odd").split("Your move (1, 2): ", 1)
    assert "even plays" not in before and "secret" not in before and "observation: 1" in before
    assert ("even plays 1." in after) == ("You lose." in after) != ("even plays 2." in after)


def test_simultaneous_moves_are_told_afterwards_and_a_number_is_typed_as_it_is(penalty):
    text = played(penalty, "4\n0.25\n2.5\nn\n", "--agent=striker_0")
    before, after = text.split("Your move (0 to 3): ", 1)
    assert "plays" not in before and "kick-off" in before and after.count("keeper_0 plays") == 2
    assert "shot 1 went to 0.25" in after and "shot 2 went to 2.50" in after


def test_without_the_render_only_the_own_observation_is_shown(penalty):
    text = played(penalty, "1\nq\n", "--agent=keeper_0", "--no-render")
    assert "kick-off" not in text and re.findall("observation: (.*)", text) == ["0", "1"]


def test_a_game_with_one_side_ends_with_the_own_return(tmp_path_factory):
    together = trained(tmp_path_factory, f"{DUELS}:Penalty", sides="one")
    text = played(together, "0.5\n0.5\nn\n", "--agent=striker_0")
    saves = text.count("keeper_0 plays 0.")
    assert f"Your return: {2 - 2 * saves}." in text and "You won" not in text


def test_python_plays_too(pennies, monkeypatch, capsys):
    monkeypatch.setattr("builtins.input", lambda prompt: "n" if "Another" in prompt else "1")
    rlsweep.play(pennies, agent="even")
    assert re.search(r"odd plays \d.*You (win|lose)", capsys.readouterr().out, re.DOTALL)


def test_what_cannot_be_played_is_refused(board, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not a game"):
        rlsweep.play(ROOT / "tests" / "data" / "format-2")
    with pytest.raises(InputError, match=r"^agent: .*\n  Choose from X and O"):
        rlsweep.play(board, agent="Z")
    with pytest.raises(InputError, match="does not hold its game"):
        rlsweep.play(board.export(tmp_path / "policy.zip"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "other user"))
    with pytest.raises(InputError, match="trust"):
        rlsweep.play(board)


def test_a_shared_policy_samples_only_legal_moves(board):
    game = runpy.run_path(str(TIC_TAC_TOE))["TicTacToe"]()
    game.reset()
    for cell in (0, 4, 8):
        game.step(cell)
    policy = rlsweep.load_policy(board, agent="O")
    policy.reset(seed=0)
    assert {policy(game.observe("O"), sample=True) for _ in range(300)} == {1, 2, 3, 5, 6, 7}
    with pytest.raises(InputError, match="no agent 'Z'"):
        rlsweep.load_policy(board, agent="Z")


def test_each_role_is_loaded_by_its_name_or_its_agents(penalty, tmp_path):
    whole = penalty.export(tmp_path / "all.zip")
    for source in penalty, whole:
        with pytest.raises(InputError, match=r"`agent`: keeper.*; striker"):
            rlsweep.load_policy(source)
        assert rlsweep.load_policy(source, agent="keeper_0")([0.0]) in range(3)
        assert 0 <= rlsweep.load_policy(source, agent="striker")([0.0, 0.0]).item() <= 3
    saved = rlsweep.load_policy(penalty, agent="keeper").save(tmp_path / "saved.zip")
    command_here("export", penalty.path, "--agent=keeper_0", "-o", tmp_path / "exported.zip")
    assert saved.read_bytes() == (tmp_path / "exported.zip").read_bytes()


def test_onnx_holds_one_role(penalty, tmp_path):
    with pytest.raises(InputError, match="each role has its own policy"):
        penalty.export(tmp_path / "all.onnx")
    session = onnxruntime.InferenceSession(penalty.export(tmp_path / "s.onnx", agent="striker"))
    observations = np.zeros((2000, 2), np.float32)
    [aims] = session.run(["action"], {"observation": observations})
    expected = rlsweep.load_policy(penalty, agent="striker")(observations)
    assert aims.mean() == pytest.approx(expected.mean(), abs=0.2) and aims.std() > 0


def test_evaluate_plays_random_play_and_each_baseline_from_both_seats(board, penalty):
    frame = board.evaluate(episodes=10).set_index("opponent")
    assert list(frame.index) == ["random", "perfect"] and frame.loc["perfect", "win_rate"] == 0
    assert np.allclose(frame[["win_rate", "draw_rate", "loss_rate"]].sum(axis=1), 1)
    assert np.allclose(frame["win_rate"], (frame["win_rate.X"] + frame["win_rate.O"]) / 2)
    assert len(penalty.evaluate(episodes=2, all_trials=True))


def test_a_text_render_is_filmed_move_by_move(board, tmp_path):
    frames = imageio.mimread(board.video(tmp_path / "game.gif", episodes=1))
    assert 6 <= len(frames) <= 10 and len({frame.shape[:2] for frame in frames}) == 1
