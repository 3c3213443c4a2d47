"""Curves, statistics and scaling."""
