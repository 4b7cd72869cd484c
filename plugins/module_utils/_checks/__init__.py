"""This package asks a running server questions and judges its answers."""
