"""A policy with a user's own network, once it has been trained."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import rlsweep
from rlsweep import running
from rlsweep.envs.loading.objects import PythonObject, pack
from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.envs.user_code import UserNetwork, load_code
from rlsweep.errors import InputError
from rlsweep.networks.description import new_network
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.onnx_graph import input_name, to_onnx
from rlsweep.networks.policy import NumpyPolicy, Stochastic
from rlsweep.networks.policy_file import played, read_policy, with_stored_code, write_policy
from rlsweep.networks.user_module import UserModule
from rlsweep.results.store import Store

pytestmark = pytest.mark.slow
NETS = Path(__file__).parents[1] / "data" / "saved_nets.py"
SEEN = [[0.5, -0.2, 0.1], [-0.9, 0.3, 0.7]]
VECTOR, TABLE = Box(-1, 1, (3,)), Box(-1, 1, (4, 3), np.float64)
SET = Dict(items=Box(-1, 1, (5, 2)), real=MultiBinary(5))
MIXED = Dict(
    camera=Box(0, 255, (9, 8, 3), np.uint8),
    state=Tuple((Discrete(3, start=1), MultiDiscrete([4, 3], start=[-1, 2]))),
    ignored=Box(0, 1, (2,)),
)


def policy_with(source, space, actions, lstm_size=None, masked=False):
    actions = ActionCodec.from_space(actions)
    codec = replace(ObservationCodec.from_space(space), mask_size=actions.outputs * masked)
    module = UserModule(UserNetwork(load_code(source, NETS.parent, "")), codec, 1, 1)
    network = new_network(
        codec, (8,), "tanh", actions.outputs, lstm_size, user_features=module.features
    )
    rng, memory = np.random.default_rng(0), network.memory
    for layer in (*network.layers, *([memory.on_input, memory.on_output] if memory else [])):
        layer.weight[...] = rng.normal(0, layer.weight.shape[1] ** -0.5, layer.weight.shape)
    return NumpyPolicy(replace(network, encoder=module.describe()), Stochastic(actions))


@pytest.mark.parametrize(
    ("name", "space", "actions", "options"),
    [
        ("Flat", TABLE, Box(-9, 9, (2,)), {"lstm_size": 4}),
        ("Mixed", MIXED, Discrete(4), {"masked": True}),
        ("Attention", SET, Box(-9, 9, (2,)), {}),
        ("Recurrent", TABLE, Box(-9, 9, (2,)), {}),
    ],
)
def test_onnx_gives_the_policys_actions_for_any_batch(name, space, actions, options):
    policy = policy_with(f"{NETS}:{name}", space, actions, **options)
    session, codec = onnxruntime.InferenceSession(to_onnx(policy)), policy.observations
    space.seed(1)
    for size in 1, 20:
        loaded, state = LoadedPolicy(policy), np.zeros((size, 8), np.float32)
        for _ in range(2):
            batch = [space.sample() for _ in range(size)]
            if space is SET:
                batch[0]["real"][:] = 0
            inputs = {
                input_name(p): np.array([reduce(getitem, p.path, raw) for raw in batch], p.dtype)
                for p in codec.parts
            }
            mask = np.arange(4) != np.arange(size)[:, None] % 4 if codec.mask_size else None
            inputs |= {} if mask is None else {"action_mask": mask}
            inputs |= {"lstm_state": state} if policy.has_memory else {}
            found, *rest = session.run(None, inputs)
            state = rest and rest[0]
            expected = loaded(stacked(batch), mask=mask)
            assert np.isfinite(expected).all()
            np.testing.assert_allclose(found, expected, atol=1e-4, strict=True)
    assert len(np.unique(expected, axis=0)) > 1


def stacked(batch):
    if isinstance(batch[0], dict):
        return {key: stacked([raw[key] for raw in batch]) for key in batch[0]}
    if isinstance(batch[0], tuple):
        return tuple(map(stacked, zip(*batch, strict=True)))
    return np.array(batch)


def test_what_onnx_cannot_hold_is_named_and_not_written(tmp_path):
    line = 1 + NETS.read_text().splitlines().index("        if obs.sum() > 0:")
    cases = {"Branching": rf"other features[\s\S]*saved_nets.py:{line}\)", "Spectral": "fft"}
    for name, words in cases.items():
        policy = LoadedPolicy(policy_with(f"{NETS}:{name}", VECTOR, Discrete(2)))
        with pytest.raises(InputError, match=f"{name} cannot be written as ONNX.*{words}"):
            policy.save(tmp_path / "policy.zip")
    assert not list(tmp_path.iterdir())


def test_a_notebooks_network_is_unpickled_only_when_it_is_vouched_for(monkeypatch):
    def network(space):
        import torch

        return torch.nn.Linear(3, 5)

    policy = policy_with(pack(network, with_modules=True), VECTOR, VECTOR)
    data = write_policy(policy)
    with monkeypatch.context() as patch:
        patch.delattr(PythonObject, "load")
        assert played(data, greedy=True) == data
        with pytest.raises(RuntimeError, match="not been trusted"):
            LoadedPolicy(read_policy(data))(SEEN)
    loaded = LoadedPolicy(with_stored_code(read_policy(data), ""))
    np.testing.assert_array_equal(loaded(SEEN), LoadedPolicy(policy)(SEEN))


def settings_for(project, **changes):
    return {
        "env": f"{project}/nets.py:Sign",
        "network": f"{project}/nets.py:Flat",
        "network_config": {"width": 5},
        "algorithm": "ppo",
        "steps": 40,
        "seeds": 1,
        "num_envs": 2,
        "params": {"steps_per_round": 20, "minibatch_size": 20, "hiddens": [8]},
        "evaluation": {"every": 20, "episodes": 2, "final_episodes": 3, "greedy": True},
    } | changes


def trained(project, edit=("", ""), **changes):
    project.mkdir(exist_ok=True)
    (project / "nets.py").write_text(NETS.read_text().replace(*edit))
    return rlsweep.run(settings_for(project, **changes), out=project / "out", in_process=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Results that have been moved, and whose project is gone."""
    top = tmp_path_factory.mktemp("own")
    trained(top / "project")
    shutil.move(top / "project/out", top / "out")
    shutil.rmtree(top / "project")
    return top / "out"


def output_of(script, cwd, **variables):
    command, env = [sys.executable, "-c", script], os.environ | variables
    return json.loads(subprocess.check_output(command, cwd=cwd, env=env).splitlines()[-1])


def test_a_strangers_folder_runs_no_code_until_it_is_trusted(folder, tmp_path):
    script = f"""
import os, sys, pytest, rlsweep
from rlsweep import running
results = rlsweep.load(folder := {str(folder)!r})
str(results)
baseline = dict(env="CartPole-v1", steps=10, baselines=dict(old=folder))
for call in (
    lambda: rlsweep.load_policy(results),
    lambda: results.export("policy.onnx"),
    lambda: running.prepare(baseline, None, "next", in_process=True),
):
    with pytest.raises(rlsweep.errors.InputError, match="network Flat.*\\n.*rlsweep trust"):
        call()
assert not os.path.exists("mark") and "torch" not in sys.modules
assert any("Flat" in line for line in rlsweep.trust(folder))
print(rlsweep.load_policy(folder)({SEEN}).tolist())
"""
    found = output_of(script, tmp_path, XDG_CONFIG_HOME=str(tmp_path), IMPORT_MARK="mark")
    assert found == rlsweep.load_policy(folder)(SEEN).tolist() and (tmp_path / "mark").exists()


def test_edited_code_is_not_trusted_and_a_trials_file_is_no_saved_policy(folder, tmp_path):
    from rlsweep.results.trust import require_trusted_network

    store = Store(folder)
    data = store.policy(store.sweep().trials[0].id, "best")[1]
    require_trusted_network(store, data, "")
    policy = read_policy(data)
    policy.network.encoder.network.code.snapshot.sources["nets.py"] += b"# edited"
    with pytest.raises(InputError, match="rlsweep trust"):
        require_trusted_network(store, write_policy(policy), "")
    (tmp_path / "copied.zip").write_bytes(data)
    with pytest.raises(InputError, match="holds the code of the network Flat"):
        rlsweep.load_policy(tmp_path / "copied.zip")


def test_the_zip_plays_with_neither_torch_nor_the_code(folder, tmp_path):
    policy = rlsweep.load_policy(folder)
    assert b"nn.Flatten" not in policy.save(tmp_path / "policy.zip").read_bytes()
    script = (
        "import sys; sys.modules.update(ray=None, torch=None, onnx=None)\n"
        "import rlsweep; rlsweep.load_policy('policy.zip').save('again.zip')\n"
        f"print(rlsweep.load_policy('again.zip')({SEEN}).tolist())"
    )
    found = output_of(script, tmp_path, XDG_CONFIG_HOME=str(tmp_path))
    np.testing.assert_allclose(found, policy(SEEN), rtol=1e-4)


def test_it_is_evaluated_filmed_and_exported(folder, tmp_path):
    results = rlsweep.load(folder)
    assert len(results.evaluate(episodes=2)) == 1
    assert results.video(tmp_path / "play.gif", episodes=1).stat().st_size
    session = onnxruntime.InferenceSession(results.export(tmp_path / "policy.onnx"))
    [found] = session.run(None, {"observation": np.float32(SEEN)})
    np.testing.assert_allclose(found, rlsweep.load_policy(results)(SEEN), rtol=1e-4)


def test_it_serves_as_a_start_and_as_a_baseline_after_an_edit(folder, tmp_path):
    saved = str(rlsweep.load_policy(folder).save(tmp_path / "policy.zip"))
    params = settings_for(tmp_path)["params"] | {"lr": 1e-12}
    baselines = {"folder": str(folder), "zip": saved}
    edit = ("exported", "shipped")
    results = trained(tmp_path, edit, start_from=saved, baselines=baselines, params=params, test={})
    scores = results.evaluate(episodes=3).set_index("variant")["mean_return"].drop("random")
    assert len(scores) == 3 and scores.iloc[0] != 0
    np.testing.assert_allclose(scores, scores.iloc[0], rtol=1e-3)


def test_another_network_cannot_start_from_it(folder, tmp_path):
    results = trained(tmp_path, ("shape), width)", "shape), width + 1)"), start_from=str(folder))
    assert "its 1.weight is (5, 3) there, but (6, 3) here" in results.trials["error"].item()
    for change, words in (
        ({"network": None, "network_config": {}}, "Flat there, but the built-in one here"),
        ({"network": f"{tmp_path}/nets.py:Spectral"}, "Flat there, but Spectral here"),
        ({"network_config": {"width": 4}}, 'Set `network_config: {"width": 5}`'),
    ):
        settings = settings_for(tmp_path, start_from=str(folder), **change)
        with pytest.raises(InputError, match=words):
            running.prepare(settings, None, tmp_path / "next", in_process=True)
