"""What the Ray driver asks of a cluster's nodes. These run there."""

from importlib.util import find_spec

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


def has_notice() -> bool:
    """Whether a node of the trial that calls this is about to be taken away."""
    from ray.util import get_current_placement_group, placement_group_table

    from rlsweep.sweep.driver.workarounds import draining_nodes

    if not (draining := draining_nodes()):
        return False
    nodes = placement_group_table(get_current_placement_group())["bundles_to_node_id"]
    return any(node in draining for node in nodes.values())
