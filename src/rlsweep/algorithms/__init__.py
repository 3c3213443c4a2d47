"""A folder for each algorithm, and what they share. The registry imports neither torch nor Ray."""
