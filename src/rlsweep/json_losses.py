"""What JSON loses of an env's arguments: keys that are not text, and numbers that are not finite.

Ids and stored records are plain JSON, so the losses are stored beside the data.
"""

import math
from collections.abc import Mapping
from typing import Any


def losses_of(data: Any) -> Any:
    """None if there are none. It holds no value but ``inf`` and ``nan``, and so no secret."""
    if isinstance(data, Mapping):
        inner = losses_of(list(data.values()))
        is_whole = not inner and all(isinstance(key, str) for key in data)
        return None if is_whole else {"keys": list(data), "values": inner}
    if isinstance(data, list | tuple):
        items = [losses_of(item) for item in data]
        return items if any(items) else None
    return str(data) if isinstance(data, float) and not math.isfinite(data) else None


def with_losses(data: Any, losses: Any) -> Any:
    """``data`` as it was before it became JSON. A part that has been masked stays so."""
    if isinstance(losses, dict) and isinstance(data, Mapping):
        values = with_losses(list(data.values()), losses["values"])
        return dict(zip(losses["keys"], values, strict=True))
    if isinstance(losses, list) and isinstance(data, list | tuple):
        return [with_losses(*pair) for pair in zip(data, losses, strict=True)]
    return float(losses) if isinstance(losses, str) and data is None else data
