"""Trials and batch arithmetic."""
