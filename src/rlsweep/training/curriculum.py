"""Which lesson a trial is in. It changes between rounds, so the worker count cannot matter."""

import json
from collections import deque
from statistics import fmean
from typing import Any

from rlsweep.envs.adapters.lessons import Lesson
from rlsweep.spec.curriculum import Attributes, Curriculum, Lessons


class LessonTracker:
    def __init__(self, curriculum: Curriculum, state: dict[str, Any] | None = None) -> None:
        self._curriculum = curriculum
        state = state or {"begun": [], "recent": [], "final_at": None}
        self._begun: list[tuple[int, str]] = [(at, label) for at, label in state["begun"]]
        self._final_at: int | None = state["final_at"]
        window = curriculum.episodes if isinstance(curriculum, Lessons) else 0
        self._recent: deque[float] = deque(state["recent"], maxlen=window)

    def lesson(self, env_steps: int) -> Lesson:
        """For the episodes that begin in the round that starts here."""
        curriculum = self._curriculum
        if isinstance(curriculum, Lessons):
            index = len(self._begun) - 1
            is_new = index < 0 or (self._final_at is None and self._has_passed(curriculum))
            attributes = stage = curriculum.lessons[index + is_new]
            is_final = index + is_new == len(curriculum.lessons) - 1
        else:
            attributes, stage = curriculum.at(env_steps), curriculum.stage(env_steps)
            is_new = not self._begun or stage != curriculum.stage(self._begun[-1][0])
            is_final = curriculum.is_over(env_steps)
        if is_new:
            self._begun.append((env_steps, _label(stage)))
            self._recent.clear()
        if is_final and self._final_at is None:
            self._final_at = env_steps
        return Lesson(len(self._begun), attributes, is_final)

    def add(self, episode: dict[str, Any]) -> None:
        """One that began in an earlier lesson says nothing of this one."""
        if isinstance(self._curriculum, Lessons) and episode["lesson"] == len(self._begun):
            by_return = self._curriculum.mean_return is not None
            score = episode["episode_return"] if by_return else bool(episode.get("is_success"))
            self._recent.append(float(score))

    def figures(self) -> dict[str, Any]:
        """Fields of the trial's summary."""
        return {"lessons": list(self._begun), "last_lesson_at": self._final_at}

    def state(self) -> dict[str, Any]:
        return {"begun": self._begun, "recent": list(self._recent), "final_at": self._final_at}

    def _has_passed(self, curriculum: Lessons) -> bool:
        mark = curriculum.success_rate or curriculum.mean_return or 0.0
        return len(self._recent) == curriculum.episodes and fmean(self._recent) >= mark - 1e-9


def _label(attributes: Attributes) -> str:
    texts = {n: v if isinstance(v, str) else json.dumps(v) for n, v in attributes.items()}
    return ", ".join(f"{name}={text}" for name, text in texts.items())
