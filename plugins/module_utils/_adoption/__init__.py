"""This package reads hand-written units and edits, and says what they mean in an inventory's terms."""
