"""The model behind `gaussian` and `auto`: each gene is a draw from a multivariate normal.

"Genes" are the rows here and lie along the matrix's long axis, whichever that is.
"""
