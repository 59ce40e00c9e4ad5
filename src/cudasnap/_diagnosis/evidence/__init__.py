"""Working out why a trial failed. Each module reads one kind of evidence."""
