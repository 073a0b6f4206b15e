"""Biclusters: genes that move together in some samples. See docs/biclusters.md."""
