"""One real local run with good, failing and dying trials, and what running it again does."""

import ipaddress
import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from commands import RLSWEEP, alive, command_here, wait_for, write_experiment
from jobs import TOYS

import rlsweep
from rlsweep.planning.machine import local_cores

pytestmark = pytest.mark.ray

SETTINGS = {"env": "toys.py:Faulty", "algorithm": "ppo", "steps": 1200, "seeds": 1, "num_envs": 2}
SETTINGS |= {"params": {"steps_per_round": 100}, "evaluation": {"episodes": 2, "final_episodes": 2}}
SETTINGS |= {"recovery": {"checkpoint_every": 0, "restarts": 1, "env_timeout": 3}}


def episodes(results, group):
    [trial] = results.trials.query("group == @group")["trial"]
    rows = results.episodes[results.episodes["trial"] == trial]
    return rows[["env_steps", "env_index", "episode_return"]].reset_index(drop=True)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local run é")
    shutil.copy(TOYS, folder)
    (home := folder / "home").mkdir()
    shutil.copy(Path(__file__).with_name("once.py"), folder)
    variables = {"HOME": str(home), "FAULTS_SEEN": str(tmp_path_factory.mktemp("faults"))}

    def faulty(fault, **more):
        return {"env": "once.py:Once", "env_config": {"fault": fault, "after": 400}, **more}

    groups = {
        "plain": {},
        "raises": faulty("raise"),
        "hangs once": faulty("hang"),
        "always dies": {"env_config": {"fault": "die", "after": 1}},
        "worker dies": faulty("die", workers=1),
        "homely": {"env": "toys.py:Homely", "record_info": "home", "workers": 1},
    }
    file = write_experiment(folder / "e.yaml", **SETTINGS, groups=groups)
    command = [
        *RLSWEEP,
        "run",
        file,
        "--out",
        folder / "out",
        "--format",
        "json",
        "--max-concurrent",
        "2",
    ]
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
        process = subprocess.Popen(command, stdout=out, stderr=err, env=os.environ | variables)
    seen, listeners, settings, commands = set(), set(), {}, set()

    def watch():
        with suppress(psutil.Error):
            for child in set(psutil.Process(process.pid).children(recursive=True)):
                seen.add(child)
                commands.update(child.cmdline()[:3])
                listeners.update(
                    c.laddr.ip for c in child.net_connections() if c.status == "LISTEN"
                )
                if child.name() == "gcs_server":
                    settings.update(child.environ())
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        return process.poll() is not None

    wait_for(watch, "the run", 400)
    return SimpleNamespace(
        **{name: (folder / name).read_text() for name in ("stdout", "stderr")},
        folder=folder,
        file=file,
        home=home,
        processes=seen,
        commands=commands,
        listeners=listeners,
        ray_env=settings,
        status=process.returncode,
        results=rlsweep.load(folder / "out"),
    )


def test_a_failing_env_fails_only_its_trial(first):
    trials = first.results.trials.set_index("group")
    assert first.status == 1, first.stderr
    assert set(trials.query("status != 'finished'").index) == {"raises", "always dies"}
    assert 'raise ZeroDivisionError("the simulator divided by zero")' in first.stderr
    assert "toys.py" in trials["error"]["raises"]
    assert "restarted 1 time" in trials["error"]["always dies"]
    assert len(json.loads(first.stdout)) == 6


@pytest.mark.parametrize("group", ["worker dies", "hangs once"])
def test_a_trial_goes_on_from_its_checkpoint(first, group):
    assert f"{group} seed 0 restarts from its checkpoint" in first.stderr
    assert first.results.trials.set_index("group")["resumed"][group]
    pd.testing.assert_frame_equal(episodes(first.results, group), episodes(first.results, "plain"))


def test_a_run_in_process_gives_the_same_trial_bit_for_bit(first, tmp_path):
    file = write_experiment(first.folder / "plain.yaml", **SETTINGS, groups={"plain": {}})
    [own] = rlsweep.run(file, out=tmp_path, in_process=True).trials.itertuples()
    on_ray = first.results.trials.set_index("group").loc["plain"]
    assert (own.trial, own.fingerprint) == (on_ray["trial"], on_ray["fingerprint"])


def test_none_of_rays_chatter_is_shown(first):
    assert [
        word
        for word in ("pid=", "INFO", "WARNING", "\x1b", "site-packages")
        if word in first.stderr
    ] == []
    assert "Started a local Ray" in "".join(p.read_text() for p in first.folder.glob("out/logs/*"))


def test_a_local_run_stays_local(first):
    addresses = [ipaddress.ip_address(ip) for ip in first.listeners]
    assert addresses and all((getattr(a, "ipv4_mapped", None) or a).is_loopback for a in addresses)
    scripts = {os.path.split(word)[1] for word in first.commands}
    assert "log_monitor.py" in scripts
    assert not {"dashboard.py", "agent.py", "monitor.py"} & scripts
    assert "What the env printed" not in first.stderr
    assert list(first.home.iterdir()) == []
    assert set(first.results.episodes["home"].dropna()) == {str(first.home)}
    token = first.ray_env["RAY_AUTH_TOKEN"].encode()
    assert first.ray_env["RAY_AUTH_MODE"] == "token"
    assert not any(token in p.read_bytes() for p in first.folder.glob("out/**/*") if p.is_file())
    wait_for(lambda: not alive(first.processes), "Ray's processes to end", 20)


def test_it_writes_the_report_the_source_and_what_made_it(first):
    out = first.folder / "out"
    assert (out / "report.html").exists()
    assert {path.read_bytes() for path in out.glob("source/*/toys.py")} == {TOYS.read_bytes()}
    [run] = json.loads((out / "sweep.json").read_text())["runs"]
    assert run["versions"]["ray"].startswith("2.61")
    assert run["hardware"]["cores"] == local_cores()


def test_running_again_does_only_what_is_missing(first, tmp_path):
    out = shutil.copytree(first.folder / "out", tmp_path / "out")
    groups = {
        name: json.loads(first.file.read_text())["groups"][name] for name in ("plain", "raises")
    }
    groups |= {"longer": {"steps": 2000, "seeds": [1]}}
    file = write_experiment(first.folder / "again.yaml", **SETTINGS, groups=groups)

    def states(*sets):
        done = command_here("plan", file, "--out", out, "--format", "json", *sets)
        return {
            row["variant"]: row["state"]
            for row in json.loads(done.stdout)
            if "no l" not in row["state"]
        }

    assert states() == {"plain": "kept", "raises": "continued", "longer": "new"}
    assert states("--set", "steps=1500")["plain"] == "continued"
    assert states("--set", "steps=500")["plain"] == "new"

    before = first.results.trials.set_index("group").loc["plain"]
    results = rlsweep.run(file, out=out, overrides={"target_return": -1000}, in_process=True)
    after = results.trials.set_index("group")
    assert list(after["status"]) == ["finished"] * 3
    assert after.loc["plain", "train_time_s"] == before["train_time_s"]
    assert after.loc["plain", "steps_to_target"] == episodes(results, "plain")["env_steps"][19]
    pd.testing.assert_frame_equal(episodes(results, "raises"), episodes(results, "plain"))
    everything = command_here("table", out, "--trials", "--earlier", "--format", "json")
    assert len(json.loads(everything.stdout)) == 7

    logs = len(list(out.glob("logs/*")))
    assert "3 kept, 0 continued, 0 new" in command_here("run", file, "--out", out).stderr
    assert len(list(out.glob("logs/*"))) == logs, "Ray was not started"

    source = first.folder / "toys.py"
    source.write_text(source.read_text().replace("0.3 *", "0.4 *"))
    assert set(states().values()) == {"new"}
