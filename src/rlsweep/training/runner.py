"""What the env runners of both engines share: their envs, evaluation, and being rebuilt."""

import logging
import time
import traceback
from typing import Any

import ray
from ray import cloudpickle
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.seeds import Stream
from rlsweep.errors import RlsweepError, TrialError
from rlsweep.evaluation.policy import Policy
from rlsweep.evaluation.scoring import score
from rlsweep.training.job import Job
from rlsweep.training.process import prepare_process

_log = logging.getLogger(__name__)


class Runner(SingleAgentEnvRunner):
    """It has no envs until ``begin``, so an env's fault never stops the actor from starting."""

    slots: tuple[SeededEnv, ...] = ()
    _evaluation_slot: SeededEnv | None = None

    def begin(self, config: Any, share: range, saved: Any, env_steps: int) -> tuple[str, list[int]]:
        """Become a new runner for ``config``'s trial, stepping the envs in ``share``.

        Returns this node's address, and the envs whose ``saved`` episode could not go on.
        """
        self.stop()
        self.job: Job = config.env_config["job"]
        prepare_process(self.job.seed, self.worker_index, env_steps)
        for index in share:
            self.slots += (self._slot(Stream.TRAIN, index),)
        SingleAgentEnvRunner.__init__(self, config=config, worker_index=self.worker_index)
        return ray.util.get_node_ip_address(), self._start(saved)

    def answer(self, method: str, arguments: tuple[Any, ...]) -> tuple[Any, float]:
        """A method's result and its seconds. A fault is returned, so that it arrives as it is."""
        started = time.perf_counter()
        try:
            return getattr(self, method)(*arguments), time.perf_counter() - started
        except Exception as error:
            # RLlib raises a bare RuntimeError from whatever an env's step raised.
            for fault in (error, error.__cause__):
                if isinstance(fault, RlsweepError):
                    return fault, 0.0
            _log.exception("A worker failed")
            return TrialError(
                f"a worker failed with {traceback.format_exception_only(error)[-1]}"
            ), 0.0

    def answer_packed(self, call: bytes) -> bytes:
        """Ray passes bytes on as they are, far quicker than its handling of small arrays."""
        return bytes(cloudpickle.dumps(self.answer(*cloudpickle.loads(call))))

    def handle(self) -> Any:
        return ray.get_runtime_context().current_actor

    def score(self, policy: Policy, stream: Stream, episodes: range) -> list[dict[str, Any]]:
        if not episodes:
            return []
        if self._evaluation_slot is None:
            self._evaluation_slot = self._slot(stream, 0)
        self._evaluation_slot.stream = stream
        return score(policy, self._evaluation_slot, episodes)

    def _start(self, saved: Any) -> list[int]:
        raise NotImplementedError

    def _slot(self, stream: Stream, index: int) -> SeededEnv:
        timeout_s = self.job.settings.recovery.env_timeout
        return SeededEnv(self.job.resolved, self.job.seed, stream, index, timeout_s)

    def make_env(self) -> None:
        pass

    def assert_healthy(self) -> None:
        pass

    def get_spaces(self) -> dict[str, Any]:
        spaces = self.config.observation_space, self.config.action_space
        return dict.fromkeys((INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID), spaces)

    def stop(self) -> None:
        for slot in filter(None, (*self.slots, self._evaluation_slot)):
            slot.close()
        self.slots, self._evaluation_slot = (), None
