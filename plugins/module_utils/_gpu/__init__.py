"""This package finds a node's GPUs and binds each to its driver."""
