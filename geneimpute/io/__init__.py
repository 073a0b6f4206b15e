"""Files to labelled matrices, and back."""
