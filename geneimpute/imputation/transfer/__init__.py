"""Ways to fill a new sample from a fitted model, without running its method again."""
