"""What every method shares: the matrix, its design and scale, the runtime and the report."""
