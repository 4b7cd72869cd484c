"""This package describes a service as it is wanted, as it is stored and as it runs."""
