"""This package fetches and validates a change while the old server serves."""
