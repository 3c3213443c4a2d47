"""Why Ray could not install the packages under ``pip:`` on a node."""

_BY_HAND = "install the packages on every node yourself and remove `pip:`."
_COPIES = "Ray copies a node's whole virtual environment under /tmp/ray before it adds to it"
# The first whose sign is in Ray's message applies.
_REMEDIES = {
    "No module named pip": "Ray installs with `python -m pip`, which the node's Python lacks. "
    f"Run `python -m ensurepip` in it on every node, or {_BY_HAND}",
    "No space left on device": f"{_COPIES}, and the disk is full. Make room, or {_BY_HAND}",
    "_clonevirtualenv": f"{_COPIES}, and that failed. Make it readable, or {_BY_HAND}",
    "within the timeout": f"{_COPIES}, and allows ten minutes in all. To save that, {_BY_HAND}",
    "Changing the ray version": "A package under `pip:` needs another Ray. Choose one of its "
    "versions that does not.",
    "Retrying (": f"The node cannot reach a package index. Give it access, or {_BY_HAND}",
    "'pip', 'install'": "Check the names and versions under `pip:`.",
}


def setup_failure(message: str) -> tuple[str, str]:
    """The end of Ray's message about a runtime environment, and the remedy."""
    found = (remedy for sign, remedy in _REMEDIES.items() if sign in message)
    remedy = next(found, "The node's /tmp/ray/session_latest/logs/runtime_env_*.log say more.")
    return "\n  ".join(message.strip().splitlines()[-8:]), remedy
