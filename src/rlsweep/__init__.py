"""rlsweep."""
