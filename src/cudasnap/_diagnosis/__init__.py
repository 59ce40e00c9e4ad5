"""Finding out what works and why, as values. The `snapshot` command prints them."""
