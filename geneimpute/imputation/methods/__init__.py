"""The imputation methods, one module each. `..table` lists them."""
