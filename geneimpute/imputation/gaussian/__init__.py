"""The model behind `gaussian` and `auto`: each row is a draw from a multivariate normal.

Its rows are called genes here, whichever axis of the matrix they are (`plan.orientations`). A
matrix goes from `method` to `fit`, which runs `em` and tunes on a `trial`; the resulting `model`
then fills it. docs/equations.md has the mathematics.
"""
