"""The GPU path. It runs only where torch finds one."""

import numpy as np
import pytest
import ray
import torch
from jobs import episodes_of, make_job
from trial_cases import CASES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GPU = {"resources": {"gpus": 1}}


@pytest.mark.parametrize("name", CASES)
def test_a_gpu_learns_as_the_cpu_does_and_a_trial_moves_between_them(trainer, tmp_path, name):
    policies, had_ray = [], ray.is_initialized()
    for trial, resources in ("cpu", {}), ("gpu", GPU):
        trainer.train(make_job(tmp_path, CASES[name] | resources, trial=trial, stop_at=280))
        policies.append(trainer.engine.policy())
    assert next(trainer.engine.agent.learner.network.parameters()).is_cuda
    assert ray.is_initialized() == had_ray
    for cpu, gpu in zip(*(policy.network.layers for policy in policies), strict=True):
        assert np.abs(cpu.weight - gpu.weight).mean() < 1e-4

    for trial, resources in ("cpu", GPU), ("gpu", {}):
        job = make_job(tmp_path, CASES[name] | resources, trial=trial)
        summary = trainer.train(job).summary
        assert (summary.env_steps, summary.resumed, summary.exact) == (1400, True, True)
        assert len(episodes_of(job)) > 50
