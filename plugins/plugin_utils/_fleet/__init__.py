"""This package plans a rollout across hosts and keeps its state."""
