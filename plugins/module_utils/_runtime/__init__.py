"""This package builds and prunes the Python environments that servers run in."""
