"""Facts about CUDA components and their packages, as rows."""
