"""What the pattern of gaps says of their cause: at random, structural, or absent in a group.

Everything here takes genes x samples, draws no random number, and ignores the order of the samples.
The detection limit, which needs each gap's predicted value, is fitted with the normal model.
"""
