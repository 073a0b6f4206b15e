"""From t statistics to p-values and false discovery rates."""

import numpy as np
from scipy.special import stdtr

from ..arrays import Doubles


def significance(t: Doubles, freedom: Doubles) -> dict[str, Doubles]:
    """The columns p (two-sided), q, t and df."""
    p = 2 * stdtr(freedom, -np.abs(t))
    return {"p": p, "q": q_values(p), "t": t, "df": np.where(np.isnan(t), np.nan, freedom)}


def q_values(p: Doubles) -> Doubles:
    """Benjamini and Hochberg's adjustment, over the p that are not NaN."""
    order = p.argsort()[: np.count_nonzero(p == p)][::-1]
    q = np.full(p.size, np.nan)
    q[order] = np.minimum.accumulate(p[order] * order.size / np.arange(order.size, 0, -1))
    return q
