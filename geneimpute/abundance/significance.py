"""From test statistics to p-values and false discovery rates."""

import numpy as np
from scipy.special import fdtrc

from ..arrays import Doubles

# Beyond this the F distribution is at its limit, to eight digits.
MOST_FREEDOM = 1e10


def p_values(near: Doubles, far: Doubles, freedom: Doubles, rows: int, bounded: Doubles) -> Doubles:
    """From the kernel's fields of those names, for a test of so many `rows`.

    Against a threshold, p is the sum of two tails (McCarthy and Smyth 2009).

    Where gaps alone speak of a row, exp(-deviance / 2) is the very chance of missing all those
    cells. That is the tail of chi-squared on two degrees of freedom, so such a row counts twice.
    """
    counted, freedom = rows + np.rint(bounded), np.minimum(freedom, MOST_FREEDOM)
    nearer = fdtrc(counted, freedom, near**2 * rows / counted)
    if np.array_equal(near, far, equal_nan=True):
        return nearer
    farther = fdtrc(counted, freedom, far**2 / counted)
    return np.minimum((np.where(near < 0, 2 - nearer, nearer) + farther) / 2, 1)


def q_values(p: Doubles) -> Doubles:
    """Benjamini and Hochberg's adjustment, over the p that are not NaN."""
    q, tested = np.full(p.size, np.nan), np.flatnonzero(p == p)
    # Sorting the leading bits of p, with each place in the rest, is quickest. It leaves only near
    # ties out of order, which a stable sort mends in one pass.
    places = (1 << p.size.bit_length()) - 1
    tested = np.sort(p[tested].view(np.int64) & ~places | tested) & places
    order = (rough := p[tested]).argsort(kind="stable")[::-1]
    ranks = np.arange(order.size, 0, -1)
    q[tested[order]] = np.minimum.accumulate(rough[order] * (order.size / ranks))
    return q
