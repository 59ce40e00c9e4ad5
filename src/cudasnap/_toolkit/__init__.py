"""Assembling a toolkit root and the variables that build tools read."""
