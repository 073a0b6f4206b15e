"""The search for each gene's nearest genes."""
