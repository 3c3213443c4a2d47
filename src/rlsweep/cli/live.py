"""Progress that redraws itself on a terminal."""

import time
from collections.abc import Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rlsweep.sweep.messages import Ended, Progress, Restarting
from rlsweep.sweep.progress import Display, TrialProgress, harmless
from rlsweep.training.job import Job

_MOST_ROWS = 12
_REDRAW_S = 0.25


def display_for_stderr() -> Display:
    console = Console(stderr=True, highlight=False)
    live = console.file.isatty() and not console.is_dumb_terminal
    return LiveDisplay(console) if live else Display()


class LiveDisplay(Display):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._drawn_at = 0.0

    def note(self, text: str) -> None:
        self._live.console.print(Text(harmless(text)), soft_wrap=True)

    def expect(self, jobs: Sequence[Job], saved_at: Mapping[str, int]) -> None:
        super().expect(jobs, saved_at)
        if jobs:
            self._live.start()
            self._live.update(self._picture(), refresh=True)

    def update(self, message: Progress | Restarting | Ended) -> None:
        super().update(message)
        # Drawing for each message of many trials would hold them all up. The next one comes soon.
        if len(self.running) <= _MOST_ROWS or time.monotonic() - self._drawn_at >= _REDRAW_S:
            self._live.update(self._picture(), refresh=True)
            self._drawn_at = time.monotonic()

    def close(self) -> None:
        self._live.stop()

    def _show_running(self, trial: TrialProgress) -> None:
        pass

    def _show_ended(self, trial: TrialProgress) -> None:
        pass

    def _picture(self) -> RenderableType:
        rows = Table.grid(padding=(0, 2))
        rows.add_column(
            no_wrap=True, overflow="ellipsis", max_width=max(12, self._live.console.width - 56)
        )
        for trial in list(self.running.values())[:_MOST_ROWS]:
            recent = "" if trial.recent_return is None else f"return {trial.recent_return:,.1f}"
            bar = ProgressBar(trial.stop_at, trial.env_steps, width=14)
            rows.add_row(Text(harmless(trial.label)), bar, f"{trial.env_steps:,} steps", recent)
        state = f"{len(self.running)} running" if self.running else "starting processes"
        parts = [
            self.stage,
            f"{self.ended} of {len(self.trials)} trials done",
            state,
            self.time_left(),
        ]
        return Group(Text(", ".join(filter(None, parts)), style="bold"), rows)
