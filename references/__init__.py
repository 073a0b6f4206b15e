"""Plain NumPy versions of the methods: the standard for tests, and a peer for benchmarks."""
