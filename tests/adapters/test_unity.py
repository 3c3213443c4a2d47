"""The real mlagents-envs, against tests/data/unity_player.py."""

import socket
import subprocess

import psutil
import pytest
from jobs import episodes_of, make_job

from rlsweep.envs.checks.check import check_env
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError
from rlsweep.spec.reading import read_experiment

PPO = {"algorithm": "ppo", "steps": 256, "evaluation": False}
PPO["params"] = {"steps_per_round": 64, "minibatch_size": 32, "hiddens": [8]}


def check(settings):
    return check_env(read_experiment(PPO | settings).variants()[0].request)


def test_masks_and_cameras_reach_the_policy_and_a_resume_is_marked(trainer, tmp_path, unity):
    settings = PPO | unity("--scene", "Masked") | {"action_mask": True}
    trainer.train(make_job(tmp_path / "out", settings, stop_at=128))
    summary = trainer.train(job := make_job(tmp_path / "out", settings)).summary
    assert job.resolved.observations.images == ((3, 12, 12), (3, 8, 8))
    assert set(episodes_of(job)["episode_return"]) == {0.0}  # Only the forbidden lane pays.
    assert (summary.resumed, summary.exact) == (True, False)


def test_mixed_actions_time_scale_and_parameters_reach_the_scene(trainer, tmp_path, unity):
    settings = PPO | unity("--scene", "Mixed", time_scale=5, parameters={"pay": 0.5})
    engine = trainer.build(make_job(tmp_path / "out", settings))
    engine.start(None)
    rows = engine.score(engine.policy(), Stream.FINAL, range(5))
    assert len({row.pop("trajectory") for row in rows}) == 5
    assert rows == [{"episode_return": 4 * 5 * 0.5, "episode_length": 4}] * 5


def listening(but):
    children = set(psutil.Process().children()) - set(but)
    sockets = (s for child in children for s in child.net_connections())
    return {s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == psutil.CONN_LISTEN}


def test_the_library_listens_on_loopback_only(trainer, tmp_path, unity):
    before = psutil.Process().children()
    engine = trainer.build(make_job(tmp_path / "out", PPO | unity()))
    engine.start(None)
    engine.run_round()
    assert listening(before) == {"127.0.0.1"}


@pytest.mark.slow
def test_the_editor_connects_to_us(tmp_path, unity):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = unity()
    editor = subprocess.Popen([settings["env_config"]["file"], "--mlagents-port", str(port)])
    try:
        with pytest.raises(InputError, match="`evaluation: false`"):
            check(settings | {"env_config": {"port": port}})
        assert editor.wait(30) == 0
    finally:
        editor.kill()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--version", "2.0.0"], r"(?s)Unity API: 2\.0\.0.*the same release"),
        (["--behaviours", "Main,Keeper"], r"several behaviours \(Main, Keeper\)"),
        (["--die-at", "5"], r"player has stopped.*return code 3 \(random play, episode 0, step 4"),
    ],
)
@pytest.mark.slow
def test_a_scene_that_cannot_be_trained_says_why(unity, arguments, message):
    with pytest.raises(InputError, match=message):
        check(unity(*arguments, timeout=19))


def test_a_python_without_the_library_is_told_what_to_install():
    with pytest.raises(InputError, match=r"Install mlagents-envs==1\.1\.0"):
        check({"env": "unity"})
