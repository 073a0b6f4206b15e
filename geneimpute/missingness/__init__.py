"""Why values are missing: at random, because a batch lacks the gene, or under a detection limit.

Everything here takes genes x samples, in units of the values' central range, and no fit depends on
a seed. A set is some of the samples, such as a batch or a group. docs/equations.md has the model.
"""
