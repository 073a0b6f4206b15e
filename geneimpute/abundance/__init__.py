"""Differential abundance from a matrix with gaps, and the steps around it.

It is not named `differential`, as importing it would then hide the function of that name.
"""
