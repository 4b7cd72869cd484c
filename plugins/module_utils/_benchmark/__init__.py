"""This package puts a server under load and times its answers."""
