"""TensorBoard event files, written whole like everything else in a results folder."""

import re
import struct
import time
from collections.abc import Iterator
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from rlsweep.results.folder import Folder

Point = tuple[int, dict[str, Any]]
_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")


def run_folder(variant: str, seed: int, trial: str) -> str:
    name = re.sub(r"[^\w.=+-]+", "_", variant).strip("._")[:60] or "variant"
    return f"tensorboard/{name}/seed-{seed}-{trial}"


def write_events(folder: Folder, run: str, first_step: int, points: list[Point]) -> None:
    """The file is named by ``first_step``, so steps that are run again replace their old one."""
    if points:
        folder.write(f"{run}/events.out.tfevents.{first_step:016d}", b"".join(_records(points)))


def read_events(folder: Folder, run: str) -> list[Point]:
    return [point for name in _files(folder, run) for point in _points(folder.read(name) or b"")]


def drop_evaluations(folder: Folder, run: str) -> None:
    for name in _files(folder, run):
        points = [
            (env_steps, {tag: v for tag, v in scalars.items() if not tag.endswith("/evaluation")})
            for env_steps, scalars in _points(folder.read(name) or b"")
        ]
        folder.write(name, b"".join(_records(points)))


def _files(folder: Folder, run: str) -> list[str]:
    names = sorted(folder.children(run))
    return [f"{run}/{name}" for name in names if re.fullmatch(r"events\.out\.tfevents\.\d+", name)]


def _records(points: list[Point]) -> Iterator[bytes]:
    for env_steps, scalars in points:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        event = Event(wall_time=time.time(), step=env_steps, summary=Summary(value=values))
        data = event.SerializeToString()
        for part in _LENGTH.pack(len(data)), data:
            yield part + _CHECKSUM.pack(masked_crc32c(part))


def _points(data: bytes) -> Iterator[Point]:
    at = 0
    while at < len(data):
        start = at + _LENGTH.size + _CHECKSUM.size
        end = start + _LENGTH.unpack_from(data, at)[0]
        event, at = Event.FromString(data[start:end]), end + _CHECKSUM.size
        yield event.step, {value.tag: value.simple_value for value in event.summary.value}
