from rlsweep.sweep.driver.launch import scratch_folder

__all__ = ["scratch_folder"]
