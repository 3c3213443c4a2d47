"""What the Ray driver asks of a cluster's nodes. These run there, as Ray tasks."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

# What a trial imports, besides Ray.
_MODULES = (
    *("torch", "gymnasium", "numpy", "pandas", "pyarrow", "scipy", "pydantic", "ruamel"),
    *("filelock", "psutil", "tensorboardX", "threadpoolctl", "llvmlite", "tree", "lz4"),
)


def missing_modules() -> list[str]:
    return [name for name in _MODULES if find_spec(name) is None]


def node_fault(location: str, marker: str) -> tuple[str, str] | None:
    """Why no trial could run on this node, and the remedy. The driver has written ``marker``."""
    if missing := missing_modules():
        remedy = "Install rlsweep's dependencies on every node, in the Python that runs Ray."
        return f"lacks {', '.join(missing)}.", remedy

    from rlsweep.errors import InputError
    from rlsweep.results.sharing import require_shared

    try:
        require_shared(location, marker)
    except InputError as error:
        return error.cause, error.remedy
    return None


def launcher_config() -> dict[str, Any]:
    """The node types from the file that ``ray up`` gives the head's autoscaler, if there is one."""
    from ruamel.yaml import YAML

    path = Path("~/ray_bootstrap_config.yaml").expanduser()
    config = (YAML(typ="safe").load(path) if path.is_file() else None) or {}
    return {key: config[key] for key in ("available_node_types", "max_workers") if key in config}
