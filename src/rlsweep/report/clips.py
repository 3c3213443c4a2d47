"""The leaders at play: their stored clips as the page's players, or else an episode as a chart."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from rlsweep.analysis.leaders import MOST_LEADERS, LeadingTrial, leading_trials
from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import counted, number, quoted
from rlsweep.report.canvas import (
    PALETTE,
    Figure,
    Spec,
    Subject,
    colours,
    layer,
    number_axis,
    quantity,
)
from rlsweep.results.clips import CLIPS, MOST_BYTES, Clip, Episode, Recording, Trace, read_recording

LONGEST_S = 15
"""A clip that would last longer plays faster."""
NO_RENDER = (
    'The env does not render. For clips, list "rgb_array" or "ansi" in its '
    '`metadata["render_modes"]`, and return a picture or text from `render`.'
)
Runs = list[tuple[str, str]]


@dataclass(frozen=True)
class Screen:
    title: str
    caption: str
    clip: Clip

    @property
    def data(self) -> dict[str, Any]:
        """Equal frames are sent once."""
        frames = self.clip.frames
        places = {frame: n for n, frame in enumerate(dict.fromkeys(frames.values()))}
        return {
            "frames": list(places if self.clip.size else map(_runs, places)),
            "shown": [(step, places[frames[step]]) for step in sorted(frames)],
        }

    @property
    def extent(self) -> tuple[int, int]:
        """In pixels, or in characters and lines."""
        if self.clip.size:
            return self.clip.size
        texts = ("".join(text for text, _ in _runs(f)) for f in self.clip.frames.values())
        pages = [text.split("\n") for text in texts]
        return max(len(line) for page in pages for line in page), max(map(len, pages))


@dataclass(frozen=True)
class Player:
    """Screens that stay at the same env step."""

    screens: list[Screen]
    fps: float

    @property
    def last_step(self) -> int:
        return max(max(screen.clip.frames) for screen in self.screens)

    @property
    def steps_per_s(self) -> float:
        return max(self.fps, self.last_step / LONGEST_S)


@dataclass(frozen=True)
class Showing:
    """One leader's."""

    scope: str
    notes: list[str]
    players: list[Player] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)


def showings(subject: Subject) -> list[Showing]:
    leaders = leading_trials(subject.table)
    found = [(leader, read_recording(leader.store, leader.file)) for leader in leaders]
    share = MOST_BYTES // max(1, sum(recording is not None for _, recording in found))
    shown = [
        _showing(subject.scope(leader.ranking), leader, recording, share)
        if recording
        else Showing(subject.scope(leader.ranking), [_unrecorded(leader)])
        for leader, recording in found
        if recording or leader.store.folder.children(CLIPS)
    ]
    if shown and sum(bool(r.contenders) for r in subject.table.rankings) > MOST_LEADERS:
        shown.append(Showing("", [f"Only the first {MOST_LEADERS} envs are shown."]))
    return shown


def _unrecorded(leader: LeadingTrial) -> str:
    return (
        f"There is no clip of {quoted(leader.trial.variant.name)}: a run ends by recording the "
        f"leader of its own ranking. `rlsweep evaluate DIR --trial {leader.trial.id} --video "
        "play.gif` films this one."
    )


def _showing(scope: str, leader: LeadingTrial, recording: Recording, most_bytes: int) -> Showing:
    variant, seeds = leader.trial.variant, len(leader.ranking.contenders[0].finished)
    who = f"{quoted(variant.name)}, seed {leader.trial.seed}"
    who += f", the best of {seeds}" * (seeds > 1) + ", against random play" * bool(variant.sides)
    which = "One episode" if not recording.returns else "Its median final episode"
    if not {"leader", "random"} <= recording.clips.keys():
        why = f"There is no clip. {recording.problem}" if recording.problem else NO_RENDER
        if (trace := recording.trace) is None:
            return Showing(scope, [why])
        note = f"{who}. {which}. {_described(trace, recording.returns.get('leader'))}"
        return Showing(scope, [why], figures=[_figure(trace, note)])

    def screen(name: Any, title: str) -> Screen:
        clip = recording.clips[name]
        size_of = len if clip.size else lambda text: len(htmlsafe_json_dumps(_runs(text)))
        clip = clip.thinned(most_bytes // len(recording.clips), size_of)
        said = _described(clip, recording.returns.get(name)), *_omissions(clip)
        return Screen(title, " ".join(said), clip)

    pair = [screen("leader", "Trained"), screen("random", "Random, same start")]
    players = [Player(pair, recording.fps)]
    if "worst" in recording.clips:
        players.append(Player([screen("worst", "Trained, at its worst")], recording.fps))
        which = "Of its final episodes, these have the median return and the lowest"
    elif recording.returns:
        which = "Its median final episode; none returned less"
    return Showing(scope, [f"{who}. {which}."], players)


def _described(episode: Episode, scored: float | None) -> str:
    steps = counted(episode.episode_length, "step")
    if episode.episode_return is None:
        whole = "" if scored is None else f" The whole episode returned {number(scored)}."
        return f"Cut after {steps}, since the env is slow.{whole}"
    text = f"Return {number(episode.episode_return)} in {steps}"
    text += f" as {episode.side}" * bool(episode.side)
    text += f": {episode.outcome}." if episode.outcome else "."
    if not episode.repeated and scored is not None:
        text += f" The env did not repeat the scored episode, which returned {number(scored)}."
    return text


def _omissions(clip: Clip) -> list[str]:
    last, count = max(clip.frames), len(clip.frames)
    cut = [f"Cut at step {last:,}."] * (last < clip.episode_length)
    return cut + [f"Thinned to {counted(count, 'frame')}."] * (count < last)


@lru_cache(1024)
def _runs(text: str) -> Runs:
    """Its parts, each with its colours as CSS. Some envs mark the agent by colour alone."""
    if "\x1b" not in text:
        return [(text, "")]
    from rich.console import Console
    from rich.style import Style
    from rich.text import Text

    parts = Text.from_ansi(text).render(Console())
    styles = ((part.text, part.style or Style()) for part in parts)
    # A terminal's text is light, so its backgrounds are dark.
    return [(text, "color: white; " * bool(s.bgcolor) + s.get_html_style()) for text, s in styles]


def _figure(trace: Trace, note: str) -> Figure:
    last = max((step for values in trace.rewards.values() for step in values), default=0)
    note += f" These are the first {last} steps." * (not trace.whole)
    note += f" It leaves out {counted(trace.left_out, 'more action component')}." * bool(
        trace.left_out
    )
    panel = partial(_panel, last)
    panels = [panel("Action", trace.actions, trace.discrete), panel("Reward", trace.rewards, False)]
    return Figure("", panels, note, name="episode")


def _panel(last: int, title: str, series: dict[str, dict[int, float]], discrete: bool) -> Spec:
    rows: list[Row] = [
        {"x": step, "y": float(f"{value:.4g}"), "of": name}
        for name, values in series.items()
        for step, value in values.items()
    ]
    x = quantity("x", "Step", number_axis(tickCount=min(5, last)), domain=[0, last], nice=False)
    taken = sorted({row["y"] for row in rows})
    ticks = {"values": taken, "format": "d"} if discrete and len(taken) <= 10 else number_axis()
    y = quantity("y", title, ticks, padding=8)
    key = {} if len(series) > 1 else {"legend": None}
    colour = colours("of", dict(zip(series, PALETTE, strict=False)), **key)
    mark: Spec = {"type": "line", "strokeWidth": 1.5, "point": last <= 40}
    if discrete:
        mark = {"type": "point", "filled": len(series) == 1, "size": 40 if last <= 40 else 12}
    return {"layer": [layer(rows, mark, x=x, y=y, color=colour)], "width": 380, "height": 170}
