"""Loading, checking and adapting users' envs."""
