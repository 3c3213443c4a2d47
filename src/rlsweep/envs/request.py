"""What an experiment says about its env, and what loading that env reveals."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from rlsweep.envs.loading.objects import PythonObject


@dataclass(frozen=True)
class EnvRequest:
    """One env as the user asked for it.

    ``env`` is a registered id, ``module:Id`` or ``path/to/file.py:ClassOrFactory``; from Python
    it may be the class or factory itself. Paths are relative to ``base_dir``.
    """

    env: str | Callable[..., Any]
    base_dir: Path
    imports: tuple[str, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[tuple[str, Mapping[str, Any]], ...] = ()
    max_episode_steps: int | None = None
    record_info: tuple[str, ...] = ()
    cameras: bool | tuple[str, ...] | None = None
    places: Mapping[str, str] = field(default_factory=dict, compare=False)
    action_mask: bool | None = None
    """None to use a mask if the env offers one."""
    info_reductions: Mapping[str, str] = field(default_factory=dict)
    """``sum`` or ``mean`` for those keys of ``record_info`` whose last value is not wanted."""
    vectorize: bool = False
    env_python: str | None = None
    """The absolute path of the interpreter that runs the env, if it is not this one."""
    files: tuple[str, ...] = ()
    """Files and folders to count, store and send, besides those that the env is seen to read."""
    objects: Mapping[str, "PythonObject"] = field(default_factory=dict, compare=False)
    """What texts in ``env``, ``config`` and ``wrappers`` stand for."""
    lessons: tuple[Mapping[str, Any], ...] = ()
    """The attributes that a curriculum sets, in order. Every copy is built with the last."""
    needs_success: bool = False
    """Whether those lessons move on by ``is_success``."""
    roles: str | Mapping[str, tuple[str, ...]] = "auto"
    """auto, shared, separate, or the agents of each."""
    sides: str | tuple[tuple[str, ...], ...] = "auto"
    """auto, one, separate, or the agents of each."""

    @property
    def name(self) -> str:
        if isinstance(self.env, str) and self.env in self.objects:
            return self.objects[self.env].label
        name = self.env if isinstance(self.env, str) else getattr(self.env, "__name__", "the env")
        return name.rpartition(":")[2]

    def portable(self) -> "EnvRequest":
        """Enough for messages in another process, to which a script's class cannot be pickled."""
        return replace(self, env=self.name, objects={})

    def place(self, key: str) -> str:
        """``file:line`` of a top-level experiment key, or of ``env`` where the key is unset."""
        return self.places.get(key) or self.places.get("env", key)


@dataclass(frozen=True)
class EnvFacts:
    """What planning needs to know about an env.

    ``source_hash`` covers the user's own code and data behind the env. It does not depend on
    where those files lie, so a moved folder or a cluster node gets the same trial ids.
    """

    name: str
    source_hash: str
    action_kind: Literal["discrete", "multi_discrete", "box", "mixed"]
    action_space: str
    observation_size: int
    has_images: bool
    reward_threshold: float | None
    bounded_actions: bool = True
    kind: Literal["single", "vector", "many_agents"] = "single"
    block: int = 1
    """How many of ``num_envs`` one vector env holds. Unless fixed, the last may hold fewer."""
    fixed_block: bool = False
    offers_vector: bool = False
    is_goal_env: bool = False
    """Whether it has ``achieved_goal``, ``desired_goal`` and ``compute_reward``."""
    final_lesson: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Where a curriculum ends on other values than the env is built with."""
    numeric_options: Mapping[str, float] = field(default_factory=dict, hash=False)
    """Arguments that it keeps as attributes, so that a curriculum might set them."""
    agents: tuple[str, ...] = ()
    """Their names as text, if it has many and lists them."""
    turn_based: bool = False
    sides: tuple[tuple[str, ...], ...] = ()
    """The agents whose rewards move together. Those that do not compete are all one side."""
    perfect_information: bool = False
    """Of a game: whether whoever moves can always tell all that the others have seen and done."""
    chance: bool = True
    """Of a game: whether the same moves can lead to different games."""
    draw_margin: float = 0.0
    """Of a game: how far apart the sides' returns can be in a draw, as if each move costs."""
    found: tuple[str, ...] = ()
    """Which of ``roles`` and ``sides`` were left to loading. A results folder keeps those."""

    def __post_init__(self) -> None:
        # JSON gives lists.
        object.__setattr__(self, "agents", tuple(self.agents))
        object.__setattr__(self, "sides", tuple(map(tuple, self.sides)))
        object.__setattr__(self, "found", tuple(self.found))

    @property
    def competitive(self) -> bool:
        return len(self.sides) > 1


@dataclass(frozen=True)
class RandomPlay:
    """What random actions met, from fixed seeds. With no ``steps``, nothing is known."""

    steps: int = 0
    episodes: int = 0
    """Those that ended."""
    episode_length: int | None = None
    """Their mean."""
    terminated: int = 0
    """How many of them ended otherwise than by truncation."""
    reward_mean: float = 0.0
    reward_std: float = 0.0
    reward_density: float = 0.0
    """The share of steps whose reward is not the commonest one. Near 0, rewards are sparse."""


def texts_in(data: Any) -> Iterator[str]:
    """Each key and value that is a text, at any depth."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping | list | tuple):
        for item in data.items() if isinstance(data, Mapping) else data:
            yield from texts_in(item)
