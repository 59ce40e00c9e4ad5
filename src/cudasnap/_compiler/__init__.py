"""Compiling a job that the kernel cache could not answer."""
