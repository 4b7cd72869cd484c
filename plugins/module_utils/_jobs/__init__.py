"""This package runs work in a transient unit, where it outlives the connection."""
