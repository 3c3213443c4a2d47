"""Ray start-up, Tune, resume and search."""
