"""Each path really learns."""

from pathlib import Path

import pytest
from jobs import make_job

pytestmark = pytest.mark.ray
DUNGEON = {"env": "Dungeon-v0", "imports": str(Path(__file__).parents[2] / "envs" / "dungeon.py")}


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_the_defaults_solve_cartpole(trainer, tmp_path, algorithm):
    job = make_job(
        tmp_path, {"algorithm": algorithm, "steps": "100k", "evaluation": {"every": "100k"}}
    )
    assert trainer.train(job).summary.final_return >= 475


@pytest.mark.parametrize(("engine", "autograd"), [("stock", False), ("fast", True)])
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_rllibs_own_learner_finds_the_dungeons_goal(trainer, tmp_path, algorithm, engine, autograd):
    params = {
        "ppo": {"steps_per_round": 256, "minibatch_size": 64, "num_epochs": 4, "lr": 3e-3},
        "dqn": {"updates_per_step": 0.15, "minibatch_size": 32, "gamma": 0.7, "lr": 3e-3},
    }[algorithm]
    settings = DUNGEON | {"env_config": {"n": 2}, "steps": 2500, "engine": engine, "params": params}
    summary = trainer.train(
        make_job(tmp_path, settings | {"algorithm": algorithm}, autograd=autograd)
    ).summary
    assert summary.outcomes == {"goal": 1.0}
