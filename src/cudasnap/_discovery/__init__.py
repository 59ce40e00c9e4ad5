"""Finding every candidate for each component on this machine."""
