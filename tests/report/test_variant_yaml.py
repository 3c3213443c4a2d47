"""What a copied variant needs beside its own settings."""

import pytest
from jobs import toy

import rlsweep
from rlsweep import running
from rlsweep.analysis.table import Table
from rlsweep.planning.trials import trials_of
from rlsweep.report.variant_yaml import variant_yaml
from rlsweep.results.versions import open_sweeps


@pytest.mark.slow
def test_a_copy_keeps_its_packages_and_the_policy_that_it_starts_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rlsweep.sweep.run.record_clips", lambda run: None)
    plain = toy() | {"algorithm": "ppo", "steps": 64, "seeds": 1, "evaluation": False}
    plain |= {"num_envs": 2, "params": {"steps_per_round": 32}}
    rlsweep.run(plain, out="first", in_process=True)
    pip = ["numpy>=1", "sim @ https://me:swordfish@example.invalid/sim.whl"]
    tuned = rlsweep.run(plain | {"start_from": "first", "pip": pip}, out="tuned", in_process=True)
    [result] = Table.of(open_sweeps(["tuned"])).results
    text = variant_yaml(result)
    assert "swordfish" not in text
    (tmp_path / "copy.yaml").write_text(text.replace("***", "swordfish"))
    plan, _ = running.prepare(tmp_path / "copy.yaml", None, tmp_path / "new")
    assert list(plan.experiment.pip) == pip
    assert [trial.id for trial in trials_of(plan.variants)] == list(tuned.trials["trial"])
