"""One module for each format. `table` has a row for each."""
