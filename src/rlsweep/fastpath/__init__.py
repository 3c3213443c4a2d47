"""The array sampler, replay and updates. No Ray."""
