"""This package measures the variants of a service and writes the report."""
