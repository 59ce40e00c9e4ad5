"""Loading programs on a GPU and launching their kernels."""
