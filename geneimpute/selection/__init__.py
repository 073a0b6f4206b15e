"""Genes that tell classes of samples apart, and a classifier built on them."""
