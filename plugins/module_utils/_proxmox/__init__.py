"""This package creates and configures GPU containers on a Proxmox node."""
