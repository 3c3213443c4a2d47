"""The sampler, rollouts and replay, as arrays. No Ray and no torch."""
