"""Imputation: one module per method, listed in `table`, and run by `api.impute`."""
