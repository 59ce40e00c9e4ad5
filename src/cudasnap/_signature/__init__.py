"""Kernel signatures: the C++ that asks the compiler for them, and the decoding of its answer."""
