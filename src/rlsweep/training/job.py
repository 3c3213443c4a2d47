"""All that a process needs to train one trial. Importing this does not import RLlib."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rlsweep.algorithms.base import Batch, Task
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.user_code import UserNetwork
from rlsweep.evaluation.demonstrations import Demonstrations
from rlsweep.planning.cpus import Bundles, gpus_used
from rlsweep.planning.memory import TrialMemory
from rlsweep.planning.start import StartPolicy
from rlsweep.spec.settings import Settings


@dataclass(frozen=True, repr=False)
class Job:
    location: str
    trial: str
    variant: str
    seed: int
    settings: Settings
    batch: Batch
    engine: str
    resolved: ResolvedEnv
    stop_at: int
    """The env steps to reach. Short of ``settings.steps``, the trial can go on later."""
    target_return: float | None = None
    bundles: Bundles = ({"CPU": 1.0},)
    oversubscribed: bool = False
    obeys_seed: bool = True
    autograd: bool = False
    """Whether the fast engine takes torch's gradient step even where NumPy's would serve."""
    memory: TrialMemory = field(default_factory=TrialMemory)
    generation: tuple[int, ...] | None = None
    """Ranks this attempt among the trial's writers."""
    evaluation_env: ResolvedEnv | None = None
    """The env that scores policies, if it is not the one that trains them."""
    scoring: str | None = None
    """The scoring key, unless policies are scored greedily on the env that trains them."""
    start: StartPolicy | None = None
    network: UserNetwork | None = None
    demonstrations: Demonstrations | None = None

    @property
    def task(self) -> Task:
        settings, spaces = self.settings, (self.resolved.observations, self.resolved.actions)
        return Task(
            settings.params,
            self.batch,
            *spaces,
            seed=self.seed,
            gpus=gpus_used(settings.resources.gpus),
            force_autograd=self.autograd,
            rllib=settings.rllib,
            is_stock=self.engine == "stock",
            network=self.network,
            env=self.resolved,
        )

    def __repr__(self) -> str:
        return f"Job({self.trial})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Job":
        # Tune copies its configs many times over.
        return self


def as_shipped(env: ResolvedEnv, homes: Mapping[str, str]) -> ResolvedEnv:
    """The results keep the user's own path to an env's files. Nodes get the path to their copy."""
    root = homes.get(env.snapshot.root, env.snapshot.root)
    return replace(env, snapshot=replace(env.snapshot, root=root))
