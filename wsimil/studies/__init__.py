"""A grid of runs on shared splits, and its tables."""
