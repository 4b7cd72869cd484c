"""This package carries out the modules' requests by observing, deciding and acting."""
