"""The snapshot as a value, and its export format."""
