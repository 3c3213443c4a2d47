"""What the Algorithms of both engines share: the round, its timing, and the saved state."""

import tempfile
import time
from collections.abc import Sequence
from typing import Any

import ray
from ray import cloudpickle
from ray.rllib.core import COMPONENT_LEARNER_GROUP

from rlsweep.envs.seeds import Stream, generator
from rlsweep.errors import RlsweepError, TrialError
from rlsweep.evaluation.policy import Policy
from rlsweep.fastpath.adam import DivergedError
from rlsweep.fastpath.normalisers import ObservationNormaliser
from rlsweep.training.job import Job
from rlsweep.training.process import prepare_process

Row = dict[str, Any]


class Rounds:
    """Mixed into RLlib's PPO and DQN. One ``training_step`` is one round: send, sample, learn."""

    config: Any
    env_runner_group: Any
    learner_group: Any
    # The attributes that a checkpoint holds as they are.
    SAVED: tuple[str, ...] = ("env_steps", "gradient_steps", "normaliser", "rng")

    def __init__(self, config: Any, runners: Any = None) -> None:
        """``runners`` is the EnvRunnerGroup of an earlier trial of the same shape, to take over."""
        self.job: Job = config.env_config["job"]
        prepare_process(self.job.seed, 0, 0)
        lone = config if runners is None else config.copy(False).env_runners(num_env_runners=0)
        super().__init__(config=lone)  # type: ignore[call-arg]
        if runners is not None:
            self.env_runner_group, self.config = runners, config
        [self.learner] = [r.get() for r in self.learner_group.foreach_learner(lambda own: own)]
        self.params: Any = self.job.settings.params
        self.shares = self.job.batch.shares(self.job.settings.workers)
        self._local = None if self.job.settings.workers else self.env_runner_group.local_env_runner
        # Called directly, since the group pickles a function for every call and fetches one by one.
        self._actors = self.env_runner_group.foreach_env_runner(
            "handle", local_env_runner=False, healthy_only=False
        )
        self.env_steps = self.gradient_steps = 0
        self.rng = generator(self.job.seed, Stream.LEARNER)
        size = self.job.resolved.observations.vector_size
        wanted = self.params.normalize_observations and size
        self.normaliser = ObservationNormaliser(size) if wanted else None
        self.sample_time_s = self.learn_time_s = self.sync_time_s = 0.0
        self.episodes: list[Row] = []
        self.hosts: list[str] = []
        self.exact = True

    def _setup_logdir(self) -> None:
        # RLlib would make a folder in ~/ray_results. Nothing is written to this one.
        self._logdir = tempfile.gettempdir()

    def start(self, state: dict[str, Any] | None) -> None:
        """Open the envs, afresh or as ``get_state`` left them."""
        if state is not None:
            self.set_state(state)
        saved = [None] * len(self.shares) if state is None else state["runners"]
        prepare_process(self.job.seed, 0, self.env_steps)
        arguments = [
            (self.config, *pair, self.env_steps) for pair in zip(self.shares, saved, strict=True)
        ]
        hosts, lost = zip(*self.ask("begin", arguments)[0], strict=True)
        self.hosts = [ray.util.get_node_ip_address(), *(() if self._local else hosts)]
        for env_index in (index for part in lost for index in part):
            self._episode_lost(env_index)

    def training_step(self) -> None:
        started = time.perf_counter()
        samples, sample_time_s = self.ask("collect", self._orders())
        sampled = time.perf_counter()
        try:
            self._learn(samples)
        except DivergedError:
            raise TrialError(
                f"the loss became NaN or infinite at gradient step {self.gradient_steps + 1:,}.\n"
                "Lower params.lr, or scale down the env's rewards and observations."
            ) from None
        if self._local:
            sample_time_s = sampled - started
        self.sample_time_s += sample_time_s
        self.sync_time_s += sampled - started - sample_time_s
        self.learn_time_s += time.perf_counter() - sampled

    def ask(
        self, method: str, arguments: Sequence[tuple[Any, ...]] = ()
    ) -> tuple[list[Any], float]:
        """Call every runner, each with its own arguments. Also gives the slowest one's seconds."""
        arguments = arguments or [()] * len(self.shares)
        if self._local:
            answers = [self._local.answer(method, arguments[0])]
        else:
            calls = [
                actor.answer_packed.remote(cloudpickle.dumps((method, each)))
                for actor, each in zip(self._actors, arguments, strict=True)
            ]
            answers = [cloudpickle.loads(answer) for answer in ray.get(calls)]
        results, seconds = zip(*answers, strict=True)
        for result in results:
            if isinstance(result, RlsweepError):
                raise result
        return list(results), max(seconds)

    def policy(self) -> Policy:
        layers, cameras = self.learner.network.export()
        resolved, normaliser = self.job.resolved, self.normaliser
        statistics = (normaliser.mean, normaliser.scale) if normaliser else ()
        return Policy(
            resolved.observations,
            resolved.actions,
            layers,
            self.params.activation,
            cameras,
            *statistics,
        )

    def score(self, policy: Policy, stream: Stream, episodes: int) -> list[Row]:
        """Greedy episodes, dealt out over the runners and put back in order."""
        count = len(self.shares)
        parts, _ = self.ask(
            "score", [(policy, stream, range(n, episodes, count)) for n in range(count)]
        )
        return [parts[index % count][index // count] for index in range(episodes)]

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        state: dict[str, Any] = super().get_state(COMPONENT_LEARNER_GROUP)  # type: ignore[misc]
        own = {name: getattr(self, name) for name in self.SAVED}
        return {**state, "own": own, "runners": self.ask("open_episodes")[0]}

    def set_state(self, state: dict[str, Any]) -> None:
        # Runners get their weights with every round's orders, so only the learner needs them.
        self.learner_group.set_state(state[COMPONENT_LEARNER_GROUP])
        for name, value in state["own"].items():
            setattr(self, name, value)

    def losses(self) -> dict[str, float]:
        """Those of the last gradient step."""
        raise NotImplementedError

    def _orders(self) -> list[tuple[Any, ...]]:
        """The arguments of each runner's ``collect``."""
        raise NotImplementedError

    def _learn(self, samples: list[Any]) -> None:
        """Count the steps, record the episodes that ended, and take the gradient steps."""
        raise NotImplementedError

    def _episode_lost(self, env_index: int) -> None:
        self.exact = False
