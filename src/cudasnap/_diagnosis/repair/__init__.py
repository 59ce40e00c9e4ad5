"""Turning the changes that causes call for into commands, and running those."""
