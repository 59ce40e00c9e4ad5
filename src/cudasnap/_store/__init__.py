"""Writing the cache: publishing files and trees, the lock, recording file reads, and pruning."""
