"""The Ray driver: a process of its own, whose output goes to the run's log.

That keeps Ray's chatter, signal handlers and environment variables out of the user's process,
and lets trials save and stop even when that process is killed.
"""
