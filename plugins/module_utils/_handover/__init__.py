"""This package replaces running servers, and commits the new ones or restores the old."""
