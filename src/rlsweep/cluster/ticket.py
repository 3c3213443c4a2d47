"""``job.json``: the job that was last submitted for a results folder."""

from pydantic import ValidationError

from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
from rlsweep.results.records import Record

TICKET_FILE = "job.json"


class Ticket(Record):
    job: str
    jobs_url: str

    def write(self, folder: Folder) -> None:
        folder.write(TICKET_FILE, self.model_dump_json(indent=1).encode())


def find_ticket(folder: Folder) -> Ticket | None:
    try:
        return Ticket.model_validate_json(folder.read(TICKET_FILE) or b"")
    except ValidationError:
        return None


def read_ticket(folder: Folder) -> Ticket:
    if (ticket := find_ticket(folder)) is None:
        raise InputError(
            folder.location,
            f"no job was submitted for this folder (it has no readable {TICKET_FILE}).",
            "Give the --out of `rlsweep submit`. Ctrl-C stops a `rlsweep run`.",
        )
    return ticket
