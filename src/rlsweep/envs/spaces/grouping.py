"""Which agents are alike, by their names and spaces, and groups that the user has listed."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rlsweep.envs.faults import BuildError
from rlsweep.spelling import closest

Group = tuple[str, ...]

_NUMBERED = re.compile(r"(.*?)[\s_.-]*(\d+|(?<=[_-])[A-Za-z])")
# Names that say where a player sits, and not what it does.
_SEAT = re.compile(
    r".|(player|agent)?[\s_-]*(white|black|red|blue|green|yellow|first|second|third|fourth"
    r"|one|two|three|four|north|east|south|west|left|right|home|away|alice|bob|carol"
    r"|cross|crosses|nought|noughts|circle|[a-z])?[\s_-]*(player|agent)?",
    re.IGNORECASE,
)


def stem(agent: str) -> str:
    """What an agent's name says of its role: keeper for keeper_0, and player for X or white."""
    if numbered := _NUMBERED.fullmatch(agent):
        return numbered[1] or "player"
    return "player" if _SEAT.fullmatch(agent) else agent


def grouped(agents: Iterable[str], key: Callable[[str], Any]) -> list[Group]:
    """In the order of their first agents. Keys need only compare, as spaces do."""
    keys: list[Any] = []
    groups: list[Group] = []
    for agent in agents:
        if (own := key(agent)) not in keys:
            keys.append(own)
            groups.append(())
        groups[keys.index(own)] += (agent,)
    return groups


def named(groups: Sequence[Group]) -> dict[str, Group]:
    """Each by its agents' stem, or by its first agent where that would not tell it apart."""
    stems = [stem(group[0]) for group in groups]
    names = [s if stems.count(s) == 1 else g[0] for s, g in zip(stems, groups, strict=True)]
    is_distinct = len(set(names)) == len(names)
    return dict(zip(names if is_distinct else (g[0] for g in groups), groups, strict=True))


def require_partition(key: str, groups: Iterable[Sequence[str]], agents: Sequence[str]) -> None:
    """For the setting ``key``, which must list every agent once."""
    listed, everyone = [agent for group in groups for agent in group], ", ".join(agents)
    for agent in listed:
        if agent not in agents:
            cause = f"{key} lists {agent}, which is not one of the env's agents."
            raise BuildError(key, cause, closest(agent, agents))
    for agent in agents:
        if listed.count(agent) != 1:
            cause = f"{key} lists {agent} twice." if agent in listed else f"{key} lacks {agent}."
            raise BuildError(key, cause, f"List each of these once: {everyone}.")
