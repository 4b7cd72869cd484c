"""This package writes systemd's formats, instructs it and reads its state."""
