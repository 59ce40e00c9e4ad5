"""Checking each argument of a launch against its parameter, and turning it into bytes."""
