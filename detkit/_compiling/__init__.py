"""From a kernel's Python to machine code, which is stored and runs without Numba."""
