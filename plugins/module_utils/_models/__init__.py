"""This package reads and downloads model checkpoints."""
