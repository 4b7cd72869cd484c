"""This package reads what Linux knows about a host, and adds users and packages to it."""
