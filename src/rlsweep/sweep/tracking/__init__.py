"""``track``: sending a results folder's curves and settings to MLflow or W&B."""

# How the lines begin by which a tracker's process reports to the run.
SENT, FAILED = "rlsweep sent: ", "rlsweep failed: "
