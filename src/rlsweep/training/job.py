"""All that a process needs to train one trial. Importing this does not import RLlib."""

from dataclasses import dataclass, field
from typing import Any

from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.planning.batch import Batch
from rlsweep.planning.cpus import Bundles
from rlsweep.planning.memory import TrialMemory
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
    """Whether the fast engine hands its arrays to RLlib's torch Learner, as it does on a GPU."""
    memory: TrialMemory = field(default_factory=TrialMemory)
    generation: tuple[int, ...] | None = None
    """Ranks this attempt among the trial's writers."""

    def __repr__(self) -> str:
        return f"Job({self.trial})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Job":
        # RLlib and Tune copy their configs many times over.
        return self


def evaluation_record(settings: Settings) -> dict[str, Any]:
    """The settings that shape a trial's scores but not its training."""
    written = settings.as_written()
    return {"evaluation": written["evaluation"], "record_info": written["record_info"]}
