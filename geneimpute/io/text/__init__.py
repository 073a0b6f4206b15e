"""Delimited text: cells, the table among them, and the way back."""
