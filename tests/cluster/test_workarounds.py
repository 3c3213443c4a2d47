"""What the driver assumes of Ray's private names. These fail when an upgrade changes that."""

import inspect
from unittest import mock

import ray
from ray._private import node, services, worker
from ray._raylet import InnerGcsClient
from ray.tune.execution import class_cache

from rlsweep.sweep.driver import workarounds


def test_ray_looks_up_the_names_that_we_replace_as_it_starts():
    assert "_global_node = ray._private.node.Node(" in inspect.getsource(ray.init)
    head = inspect.getsource(node.Node.start_head_processes)
    assert "self.start_monitor()" in head and "self.start_api_server(" in head
    raylet = inspect.getsource(services.start_raylet)
    assert (
        "= start_ray_process(" in raylet
        and ray._private.ray_constants.PROCESS_TYPE_RAYLET == "raylet"
    )
    assert "--dashboard_agent_command=" in raylet and "--num_prestart_python_workers=" in raylet


def test_only_the_raylet_gets_our_flags_and_ray_gets_its_names_back(monkeypatch):
    def init(*arguments, **options):
        assert node.Node is not rays_node
        services.start_ray_process(["gcs"], "gcs_server")
        services.start_ray_process(["raylet"], "raylet")

    rays_node = node.Node
    monkeypatch.setattr(services, "start_ray_process", start := mock.Mock())
    monkeypatch.setattr(ray, "init", init)
    workarounds.start_ray(cores=8, resources={}, workers=3)
    gcs, (_, agent, prestart) = (call.args[0] for call in start.call_args_list)
    assert gcs == ["gcs"] and "idle_agent.py" in agent and prestart.endswith("workers=3")
    assert (node.Node, services.start_ray_process) == (rays_node, start)


def test_tune_sends_no_variable_with_a_trial(monkeypatch):
    def sent():
        with mock.patch.object(ray, "remote") as remote:
            class_cache._ActorClassCache().get(object)
        return remote.call_args.kwargs["runtime_env"]["env_vars"]

    for name in "DEFAULT_ENV_VARS", "ENV_VARS_TO_PROPAGATE":
        monkeypatch.setattr(class_cache, name, getattr(class_cache, name))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert "AWS_SECRET_ACCESS_KEY" in sent()
    workarounds.drop_tunes_runtime_env()
    assert sent() == {}


def test_rays_client_has_what_we_ask_it_of_the_nodes():
    """What its answers mean is tested on real clusters, in test_autoscaler.py."""
    for name in "get_draining_nodes", "get_cluster_status", "internal_kv_get":
        assert callable(getattr(InnerGcsClient, name))
    assert "worker.gcs_client = " in inspect.getsource(worker.connect)
