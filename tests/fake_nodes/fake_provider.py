"""Ray's fake node provider, which the autoscaler's process imports."""

from unittest import mock

from ray._private import parameter
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):
    """Each node unpacks uploads in a folder of its own, as on its own disk.

    Ray's share the head's, where a new node deletes the code that the others are running.
    """

    def _create_node_with_resources_and_labels(self, *arguments):
        rays_params = parameter.RayParams

        def params(**options):
            return rays_params(**options, runtime_env_dir_name=f"node{self._next_node_id}")

        with self.lock, mock.patch.object(parameter, "RayParams", params):
            super()._create_node_with_resources_and_labels(*arguments)
