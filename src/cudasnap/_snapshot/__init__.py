"""Making a snapshot's cache entry on a miss, by discovery or from a pin."""
