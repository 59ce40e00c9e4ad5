"""Working out which headers a compile depends on, so that a cached kernel is never stale."""
