"""``track``: sending a results folder's curves and settings to MLflow or W&B."""

import hashlib

# How the lines begin by which a tracker's process reports to the run.
SENT, FAILED = "rlsweep sent: ", "rlsweep failed: "


def fitted(text: str, limit: int, allowed: str | None = None) -> str:
    """``text``, or its ``allowed`` spelling, in ``limit`` bytes. Texts that differ still do."""
    data = text.encode(errors="replace")
    spelt = (text if allowed is None else allowed).replace("\0", "").encode(errors="replace")
    if spelt == data and len(data) <= limit:
        return data.decode()
    ending = f"-{hashlib.sha256(data).hexdigest()[:6]}"
    return spelt[: limit - len(ending)].decode(errors="ignore") + ending
