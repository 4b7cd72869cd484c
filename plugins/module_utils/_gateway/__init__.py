"""This package runs the SMG gateway and keeps its list of workers."""
