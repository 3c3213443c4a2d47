"""Scoring and filming a policy's episodes."""
