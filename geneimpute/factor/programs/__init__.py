"""Gene programmes of single cells, by consensus over restarts (Kotliar et al. 2019)."""
