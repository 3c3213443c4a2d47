from rlsweep.sweep.driver.launch import require_reachable

__all__ = ["require_reachable"]
