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
from rlsweep.training.job import Job

Point = tuple[int, dict[str, Any]]


def write_events(folder: Folder, job: Job, first_step: int, points: list[Point]) -> None:
    """The file is named by ``first_step``, so steps that are run again replace their old one."""
    if points:
        variant = re.sub(r"[^\w.=+-]+", "_", job.variant).strip("._")[:60] or "variant"
        run = f"tensorboard/{variant}/seed-{job.seed}-{job.trial}"
        folder.write(f"{run}/events.out.tfevents.{first_step:016d}", b"".join(_records(points)))


def _records(points: list[Point]) -> Iterator[bytes]:
    for env_steps, scalars in points:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        event = Event(wall_time=time.time(), step=env_steps, summary=Summary(value=values))
        data = event.SerializeToString()
        for part in struct.pack("<Q", len(data)), data:
            yield part + struct.pack("<I", masked_crc32c(part))
