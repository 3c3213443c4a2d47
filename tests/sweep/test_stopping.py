"""One sweep is stopped in every way in turn, and must end as an unbroken one."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from commands import RLSWEEP, alive, command_here, wait_for, write_experiment
from jobs import toy

import rlsweep
from rlsweep.results.store import Store

pytestmark = pytest.mark.ray


def test_no_way_of_stopping_loses_or_doubles_anything(tmp_path):
    settings = toy("Faulty", pause_s=0.005) | {"algorithm": "dqn", "seeds": 1, "num_envs": 4}
    settings |= {"steps": 2400, "evaluation": False, "params": {"learning_starts": 100}}
    file, out = write_experiment(tmp_path / "e.yaml", **settings), tmp_path / "out"
    store = Store(out)

    def manifest():
        sweep = store.find_sweep()
        return sweep and store.manifest(sweep.trials[0].id)

    saved_at = 0
    for how in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        process = subprocess.Popen(
            [*RLSWEEP, "run", file, "--out", out],
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        wait_for(lambda: manifest() and manifest().status == "running", "training")
        processes = psutil.Process(process.pid).children(recursive=True)
        if how == signal.SIGINT:
            assert rlsweep.load(out).trials["status"][0] == "running"
            with pytest.raises(rlsweep.InputError, match="another run"):
                rlsweep.run(file, out=out)
        os.killpg(process.pid, how)
        said = process.communicate()[1]
        if how != signal.SIGKILL:
            assert process.returncode == 130
            assert "Run the same command again to resume" in said
        wait_for(lambda: not alive(processes), "Ray's processes to end", 60)  # noqa: B023
        assert manifest().status == "interrupted"
        assert saved_at < manifest().checkpoint.env_steps < 2400
        saved_at = manifest().checkpoint.env_steps

    assert (
        "time limit"
        in command_here("run", file, "--out", out, "--time-limit", "0.01s", status=130).stderr
    )
    groups = {"broken": {}, "whole": {"env_config.pause_s": 0}}
    results = rlsweep.run(settings | {"groups": groups}, out=out, in_process=True)
    assert list(results.trials["resumed"]) == [True, False]
    assert results.trials["fingerprint"].nunique() == 1
    rows = [r.drop(columns=["trial", "wall_time_s"]) for _, r in results.episodes.groupby("trial")]
    pd.testing.assert_frame_equal(*(frame.reset_index(drop=True) for frame in rows))


@pytest.mark.parametrize("how", ["two Ctrl-Cs", "kill the run", "kill the driver"])
def test_a_stalled_env_and_its_daemon_end_with_the_run(tmp_path, how):
    env = f"{Path(__file__).with_name('stalling.py')}:Stalling"
    settings = {"env": env, "algorithm": "ppo", "steps": 100, "seeds": 1, "num_envs": 1}
    file, pid = write_experiment(tmp_path / "e.yaml", **settings), tmp_path / "pid"
    run = subprocess.Popen(
        [*RLSWEEP, "run", file, "--out", tmp_path / "out"],
        env=os.environ | {"SIMULATOR_PID": str(pid)},
        stderr=subprocess.PIPE,
        text=True,
    )
    daemon = psutil.Process(int(wait_for(lambda: pid.exists() and pid.read_text(), "the stall")))
    # The run learns of a daemon within a second.
    time.sleep(1.5)
    [driver] = [p for p in psutil.Process(run.pid).children() if "sweep.driver" in str(p.cmdline())]
    processes = [driver, daemon, *driver.children(recursive=True)]
    if how == "kill the driver":
        driver.kill()
    elif how == "kill the run":
        run.kill()
    else:
        run.send_signal(signal.SIGINT)
        next(line for line in run.stderr if line.startswith("Stopping"))
        run.send_signal(signal.SIGINT)
    # Ray alone would leave them for a minute or for good.
    wait_for(lambda: not alive(processes), "the run's processes to end", 15)
    said = run.stderr.read()
    run.communicate()
    assert how == "kill the run" or "What the env printed is in" in said
