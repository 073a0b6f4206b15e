"""Non-negative matrix factorisation, X ~ W H: the methods are in `table`, and `api` runs them."""
