"""The kernels' random streams, so that a reference can make the very same moves."""

import math

WORD = 2**64 - 1
QUANTILES = 1024


class Stream:
    """SplitMix64."""

    def __init__(self, state: int) -> None:
        self.state = state

    def draw(self) -> int:
        z = self.state = (self.state + 0x9E3779B97F4A7C15) & WORD
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & WORD
        z = (z ^ z >> 27) * 0x94D049BB133111EB & WORD
        return z ^ z >> 31

    def branch(self, number: int) -> "Stream":
        return Stream(Stream(Stream(self.state).draw() ^ number).draw())

    def exponential(self) -> float:
        """A move is taken if it costs less than the temperature times this."""
        return -math.log((self.draw() % QUANTILES + 0.5) / QUANTILES)
