"""This package holds all that is known about SGLang's flags, endpoints and log."""
