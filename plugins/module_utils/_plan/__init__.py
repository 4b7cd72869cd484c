"""This package decides what has to change, without reading or writing anything."""
