"""The sources of candidates. Each says where to look, best place first."""
