"""Score imputation methods on observed cells that were hidden from them."""
