"""Which columns of numbers are samples, in a table whose format does not say.

One test says how unlike the other columns each is. A heading only decides how unlike them a sample
may be. Where that settles nothing, the user is asked.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from os.path import commonprefix

import numpy as np

from ..arrays import Doubles, Floats, Indexes, Mask
from ..errors import some_of
from .headings import AVERAGES, CONTROLS, QUANTITIES, STATISTICS, TRAITS, Headings

# The most `unlikeness` in a sample that is headed like an annotation; in one whose heading has a
# word such as 'score'; in one that passes without a warning; and in any sample.
ALIKE, NEAR, ODD, FAR = 0.1, 0.3, 0.4, 0.8
# What another kind of number, or no correlation, adds to a distance; what a correlation takes off.
_AGAINST, _IN_FAVOUR = 0.5, 0.3
# The rows that are looked at: enough to see a correlation, and a small part of the time to read.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 6000, 32, 200
# Fewer values say little of a column's kind, and fewer than twice as many of a correlation.
_FEW = 8
# Samples on an absolute scale correlate at 0.8 or more; ratios do not, and give no such evidence.
_COHERENT = 0.7
# Among more columns than this, such as single cells, some always look a little odd.
_MANY = 100
_MEANS = frozenset({"mean", "average", "avg", "median"})
_SETTLE = "name the samples with `columns`, or the others with `annotations`"


@dataclass
class Verdict:
    """`doubt` says why the columns cannot be told apart; a reader then stops."""

    samples: Mask
    cautions: list[str] = field(default_factory=list)
    doubt: str | None = None


def unlikeness(values: Floats, usual: Mask) -> tuple[Doubles, Mask]:
    """How far each column is from the `usual` ones, and whether its numbers are of another kind.

    This is Kolmogorov's distance, max |F(x) - F_usual(x)|, less what chance explains. It counts for
    less where a column rises and falls with the others, and for more where it does not. Zeros are
    left out, as they are often gaps.
    """
    rows = min(max(_CELLS // values.shape[1], _FEWEST_ROWS), _MOST_ROWS)
    some = values[:: max(len(values) // rows, 1)].T
    cells = np.ascontiguousarray(np.where(np.isfinite(some), some, 0), np.float64)
    seen = cells != 0
    count = np.maximum(seen.sum(1), 1)
    if not (usual := usual & seen.any(1)).any():
        return np.zeros(len(cells)), usual
    pooled = np.sort(cells[usual][seen[usual]])
    deciles = pooled[np.arange(1, 10) * len(pooled) // 10]
    shares = (seen & (cells <= deciles[:, None, None])).sum(2) / count
    distance = np.abs(shares - np.median(shares[:, usual], axis=1, keepdims=True)).max(0)
    # Dvoretzky, Kiefer and Wolfowitz: all columns stay within this nine times in ten.
    distance -= np.sqrt(np.log(20 * len(cells)) / 2 / count)

    whole, unit = (cells == np.rint(cells)).all(1), ((cells >= 0) & (cells <= 1)).all(1)
    kinds = np.array([whole, ~whole, unit, ~unit, (cells >= 0).all(1)])
    other_kind = (kinds & (kinds[:, usual].mean(1, keepdims=True) < 1 / 3)).any(0) & (count >= _FEW)
    with np.errstate(all="ignore"):
        r, pairs = _correlations(cells, seen, usual)
    # One column has no correlation of its own: ask for that of replicates.
    typical = np.median(r[usual]) if usual.sum() > 1 else 1.0
    follows = (pairs >= _FEW) & (r > max(typical - 0.15, _COHERENT - 0.1))
    unrelated = (pairs >= 2 * _FEW) & (r < typical / 2) & (typical > _COHERENT) & (usual.sum() > 1)
    return distance + _AGAINST * (other_kind | unrelated) - _IN_FAVOUR * follows, other_kind


def _correlations(cells: Doubles, seen: Mask, usual: Mask) -> tuple[Doubles, Indexes]:
    """Each column with the mean of the other usual ones, on a nearly logarithmic scale."""
    counted = seen & usual[:, None]
    scaled = np.arcsinh(cells * (100 / np.abs(cells[counted]).mean()))
    scaled -= seen * (scaled.sum(1) / np.maximum(seen.sum(1), 1))[:, None]
    own, others = scaled * counted, counted.sum(0) - counted
    paired = seen & (others > 0)
    mean, pairs = paired * (own.sum(0) - own) / np.maximum(others, 1), paired.sum(1)
    mean -= paired * (mean.sum(1) / pairs)[:, None]
    scaled *= paired
    spread = np.sqrt((scaled * scaled).sum(1) * (mean * mean).sum(1))
    return np.where(spread > 0, (scaled * mean).sum(1) / spread, 0), pairs


def judge(
    names: Sequence[str], places: Sequence[int], values: Floats, transposed: bool = False
) -> Verdict:
    """Judge the columns of `values`, which stand at `places` in the file, under `names`."""
    headings = Headings(names)
    if transposed:
        return _as_genes(headings, values)
    verdict = Verdict(np.ones(len(names), bool))
    if len(names) == 1:
        return verdict
    measures, some = headings.measures(), values[:: max(len(values) // _MOST_ROWS, 1)]
    empty = np.asarray(np.isnan(some).all(0))
    empty[empty] = np.isnan(values[:, empty]).all(0)
    listed, hinted = headings.listed() | measures, headings.having(STATISTICS)
    plain = ~listed & ~hinted
    unlike, other_kind = unlikeness(some, plain if plain.any() else ~listed)
    if (listed | hinted).any():
        # 'Total counts' beside 'Polysome counts' names a cell fraction, unless it sums them up.
        shared = {word for at in np.flatnonzero(plain) for word in headings.tokens[at]}
        measures &= ~headings.having(QUANTITIES & shared) | hinted
        runs = np.cumsum(np.diff(places, prepend=-2) > 1)
        # 'Start' and 'End' may be samples of a time course. A few whole numbers look like any.
        vague = (len(some) < 2 * _FEW) & ~(some % 1 > 0).any(0)
        placed = _among(plain) | (np.isin(runs, runs[plain]) & ~measures & ~vague)
        alike = np.where(listed, (unlike < ALIKE) & placed, (unlike < NEAR) & ~other_kind)
        verdict.samples = plain | np.where(empty, ~listed & _named_like(headings, ~empty), alike)
    verdict.samples &= ~_summaries(headings, some, verdict.samples)
    _judge_families(verdict, headings, unlike)
    _judge_strangers(verdict, headings, some, unlike, other_kind, empty)
    if not verdict.samples.any():
        verdict.doubt = f"no heading ({some_of(names)}) seems to name a sample: name the `columns`"
    return verdict


def _among(others: Mask) -> Mask:
    """The columns that have one of `others` on each side."""
    before: Indexes = np.cumsum(others) - others
    return (before > 0) & (before + others < others.sum())


def _named_like(headings: Headings, others: Mask) -> Mask:
    """The same heading as one of `others`, but for its numbers."""
    shapes = [re.sub(r"^[a-z] ?0$", "a0", re.sub(r"\d+", "0", words)) for words in headings.words]
    return np.isin(shapes, np.array(shapes)[others])


def _quoted(headings: Headings, chosen: Mask) -> str:
    return some_of([f"'{headings.names[at]}'" for at in np.flatnonzero(chosen).tolist()])


def _summaries(headings: Headings, some: Floats, samples: Mask) -> Mask:
    """'Mean' is made from the samples. 'Total' may be their sum, or a fraction beside 'Nucleus'."""
    suspects = (headings.having(AVERAGES) | headings.measures()) & samples
    if not 0 < 2 * suspects.sum() < samples.sum():
        return np.zeros_like(samples)
    rest = some[:, samples & ~suspects]
    sums = np.array([np.nansum(rest, 1), np.fmax.reduce(rest, 1), np.fmin.reduce(rest, 1)])
    agree = np.isclose(sums[:, :, None], some, rtol=2e-3) & (some != 0)
    exact = agree.sum(1).max(0) > max(0.7 * len(some), 2)
    return suspects & (exact | headings.having(_MEANS))


def _judge_families(verdict: Verdict, headings: Headings, unlike: Doubles) -> None:
    """Each sample may have several columns: 'A count', 'A TPM', 'A stderr'."""
    kept, names = np.flatnonzero(verdict.samples).tolist(), headings.names
    distinct = list(dict.fromkeys(names[at] for at in kept))
    if 1 < len(distinct) <= len(kept) / 2:
        verdict.cautions.append(
            f"the names {some_of(distinct, 3)} come several times, and all are read as samples: if "
            "they are several measures of each, keep one"
        )
    known = QUANTITIES | STATISTICS | AVERAGES
    families: dict[frozenset[str], dict[tuple[str, ...], int]] = {}
    for at in kept if not known.isdisjoint(headings.vocabulary) else ():
        sample = tuple(word for word in headings.tokens[at] if word not in known)
        families.setdefault(known.intersection(headings.tokens[at]), {})[sample] = at
    amounts = [columns for words, columns in families.items() if STATISTICS.isdisjoint(words)]
    samples, rivals = max(amounts, key=len, default={}), []
    for words, columns in families.items():
        own = [at for sample, at in columns.items() if sample in samples]
        if len(own) > 1 and STATISTICS.isdisjoint(words):
            rivals.append(f"`columns='{pattern(names, list(columns.values()))}'`")
        # 'WT RT 1' beside 'WT 1' is a sample at room temperature, if it looks like one.
        elif len(own) > 1 and (np.median(unlike[own]) > 0 or max(map(len, words)) > 2):
            verdict.samples[list(columns.values())] = False
    if len(rivals) > 1:
        offered = ", or ".join(rivals)
        verdict.doubt = f"each sample has columns of {len(rivals)} kinds: pass {offered}"


def _judge_strangers(
    verdict: Verdict,
    headings: Headings,
    some: Floats,
    unlike: Doubles,
    other_kind: Mask,
    empty: Mask,
) -> None:
    """Columns that differ from the others although their headings give no reason."""
    kept = verdict.samples
    odd = kept & (unlike > (ODD if len(kept) <= _MANY else FAR))
    blank = kept & empty
    if not (odd | blank).any():
        return
    familiar = _named_like(headings, kept & ~odd & ~blank)
    # A failed sample stands among the others, or is named like them.
    blank &= ~familiar & ~_among(kept & ~blank)
    # A constant column may be the reference of ratios. If most are odd, none sets the standard.
    unexcused = odd & ~familiar & ~headings.having(CONTROLS) & (2 * odd.sum() <= kept.sum() > 2)
    unexcused &= np.fmin.reduce(some, 0) < np.fmax.reduce(some, 0)
    foreign = unexcused & other_kind & (unlike > (ODD + FAR) / 2)
    verdict.samples = kept & ~foreign
    if foreign.any():
        verdict.cautions.append(
            f"the numbers in column {_quoted(headings, foreign)} are unlike the samples', so it is "
            "kept as an annotation: name the `columns` to decide otherwise"
        )
    if (unclear := unexcused & ~foreign & (unlike > FAR)).any():
        verdict.doubt = verdict.doubt or (
            f"column {_quoted(headings, unclear)} does not resemble the samples, such as "
            f"'{headings.names[int((kept & ~odd).argmax())]}': {_SETTLE}"
        )
    elif (slight := (odd | blank) & ~foreign).any():
        verdict.cautions.append(
            f"column {_quoted(headings, slight)} is read as a sample, but is empty or unlike the "
            f"others: pass `transpose` if the columns are genes, or {_SETTLE}"
        )


def _as_genes(headings: Headings, values: Floats) -> Verdict:
    """Genes differ in level, so only headings, places and whole numbers tell a trait."""
    cells = np.nan_to_num(values[:500])
    whole = (cells == np.rint(cells)).all(axis=0) & cells.any(axis=0)
    other_kind = whole & (4 * whole.sum() <= len(whole)) & (len(cells) >= 4)
    # GC and IDS are genes.
    symbol = np.array([len(name) <= 3 and name[:1].isupper() for name in headings.names])
    symbol &= np.array(headings.words) != "id"
    traits = headings.having(TRAITS)
    named = traits & (2 * traits.sum() <= len(traits))
    named |= headings.listed() & (~symbol | other_kind)
    verdict = Verdict(~named | (_among(~named) & ~other_kind))
    outer = other_kind & ~named & ~_among(~other_kind & ~named) & (len(cells) >= _FEW)
    if outer.any():
        verdict.cautions.append(
            f"column {_quoted(headings, outer)} is read as a gene, but holds whole numbers beside "
            "fractions: if it describes the samples, list it under `annotations`"
        )
    return verdict


def pattern(names: Sequence[str], columns: Sequence[int]) -> str:
    """What `columns` takes to pick these alone: a start and an end around a star, or their list."""
    chosen = [names[at] for at in columns]
    start, end = map(commonprefix, (chosen, [name[::-1] for name in chosen]))
    end = end[::-1]
    picked = [name for name in names if name.startswith(start) and name[len(start) :].endswith(end)]
    items = [f"{start}*{end}"] if len(chosen) > 1 and sorted(picked) == sorted(chosen) else chosen
    return ",".join(f'"{item}"' if "," in item else item for item in items)
