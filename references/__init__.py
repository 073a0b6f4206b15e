"""What the tests and the benchmarks share: plain NumPy versions of the methods, and data."""
