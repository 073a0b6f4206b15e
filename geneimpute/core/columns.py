"""Which columns of numbers are samples, in a table whose format does not say.

Samples resemble each other. A heading only decides how much evidence it takes to leave one out.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os.path import commonprefix

import numpy as np

from ..arrays import Floats, Indexes, Mask
from ..errors import some_of
from . import headings
from .resemblance import FEW, Resemblance, same_noise

_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_PAIRS = re.compile(r"\b([pq]) (?=val)|\b(m) (?=z\b)|\b(conf) (?=lo|hi)")
_NUMBERING = re.compile(r"\d+")
# Among more columns than this, such as single cells, some always look a little odd.
_MANY = 100
_SETTLE = "name the samples with `columns`, or the others with `annotations`"


@dataclass
class Verdict:
    """`doubt` says why the columns cannot be told apart; a reader then stops."""

    samples: Mask
    cautions: list[str] = field(default_factory=list)
    doubt: str | None = None


def judge(
    names: Sequence[str], places: Sequence[int], values: Floats, transposed: bool = False
) -> Verdict:
    """Judge the columns of `values`, which stand at `places` in the file, under `names`."""
    columns = _Columns(names, places, values)
    return columns.as_genes() if transposed else columns.as_samples()


class _Columns:
    def __init__(self, names: Sequence[str], places: Sequence[int], values: Floats) -> None:
        self.names, self.places, self.values = names, np.asarray(places), values
        self.words = headings.plain_words(names)
        self.listed = np.array(list(map(headings.words_name_annotation, self.words)))
        # 'MaxPepProb' is three words, and 'p-value' is one.
        parted = "\0".join(self.words)
        if _CAMEL.search("\0".join(names)):
            parted = "\0".join(headings.plain_words([_CAMEL.sub(" ", name) for name in names]))
        paired = any(word in parted for word in ("val", "m z", "conf "))
        self.parted = _PAIRS.sub(r"\1\2\3", parted) if paired else parted
        self.vocabulary = set(self.parted.replace("\0", " ").split())

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [words.split() for words in self.parted.split("\0")]

    def having(self, vocabulary: frozenset[str]) -> Mask:
        if vocabulary.isdisjoint(self.vocabulary):
            return np.zeros(len(self.names), bool)
        return np.array([not vocabulary.isdisjoint(tokens) for tokens in self.tokens])

    def quoted(self, chosen: Mask) -> str:
        return some_of([f"'{self.names[at]}'" for at in np.flatnonzero(chosen).tolist()])

    def as_samples(self) -> Verdict:
        hinted = self.having(headings.STATISTICS) & ~self.listed
        companions = self._companions()
        named = self.listed | hinted | companions
        if len(self.names) == 1:
            return Verdict(np.ones(1, bool))
        like = Resemblance(self.values, np.where(named, 0.3, 1.0))
        verdict = Verdict(~companions)
        self._judge_measures(verdict, like)
        if named.any():
            verdict.samples &= ~(self.listed & ~self._samples_despite_heading(like, ~named))
            apart = (like.distance > 0.3) & ~like.follows
            unlike = like.other_kind | like.unrelated | apart | (like.decades > 1.3)
            verdict.samples &= ~(hinted & unlike)
        self._judge_averages(verdict, like)
        self._judge_empty(verdict, like, hinted)
        self._judge_repeats(verdict)
        self._judge_values(verdict, like)
        return verdict

    def _companions(self) -> Mask:
        """A column beside each sample's: p-values, or one heading that keeps coming back."""
        found = self.having(headings.P_VALUES)
        found &= 4 <= 2 * np.count_nonzero(found) <= len(found)
        if len(set(self.words)) < len(self.words):
            counts = Counter(self.words)
            single = sum(count == 1 for count in counts.values())
            for words, count in counts.items():
                if count >= 2 and count == single:
                    same = np.array(self.words) == words
                    found |= same & ~(same[1:] & same[:-1]).any()
        return found

    def _among(self, others: Mask) -> Mask:
        """The columns that have one of `others` on each side."""
        before: Indexes = np.cumsum(others) - others
        return (before > 0) & (before + others < others.sum())

    def _adjoining(self, core: Mask, kept: Mask) -> Mask:
        """The `kept` columns that nothing else parts from one of the core."""
        runs = np.cumsum((np.diff(self.places, prepend=-2) > 1) | ~kept)
        return np.isin(runs, runs[core]) & kept

    def _samples_despite_heading(self, like: Resemblance, unnamed: Mask) -> Mask:
        """As 'Start' and 'End' are in a time course."""
        among = self._among(unnamed & (like.core | like.follows))
        close = (like.distance < 0.1) & (like.decades < 0.5)
        alike = (close | (like.follows & (like.distance < 0.4))) & (like.count > 0)
        alike &= ~like.other_kind & ~like.unrelated
        # A few whole numbers look like any others.
        alike &= (like.count >= FEW) | (~like.other_whole & (among | ~like.whole))
        adjoins = self._adjoining(like.core, np.ones(len(alike), bool))
        derived = np.array([words.replace(" ", "") in headings.DERIVED for words in self.words])
        # Lengths and ids can pass for counts, unless the samples show a pattern to follow.
        shown = like.follows | ~like.whole | (like.distance < 0)
        return alike & (among | (adjoins & ~derived & shown))

    def _judge_averages(self, verdict: Verdict, like: Resemblance) -> None:
        """'Total' may be a sum of the samples, or a cell fraction beside 'Nucleus'."""
        if headings.AVERAGES.isdisjoint(self.vocabulary):
            return
        suspects = self.having(headings.AVERAGES) & verdict.samples
        rest = verdict.samples & ~suspects
        if not suspects.any() or rest.sum() < max(2, suspects.sum() + 1):
            return
        some = self.values[:: max(len(self.values) // 200, 1)]
        cells = np.ma.masked_invalid(some[:, rest])
        sums = [
            f(cells, axis=1) for f in (np.ma.sum, np.ma.mean, np.ma.median, np.ma.max, np.ma.min)
        ]
        for at in np.flatnonzero(suspects):
            agree = np.isclose([each.filled(np.nan) for each in sums], some[:, at], rtol=2e-3)
            telling = np.abs(some[:, at]) > 0
            varied = 2 * len(np.unique(some[telling, at])) > min(len(some), 20)
            if varied and (agree & telling).sum(axis=1).max() > 0.7 * telling.sum():
                verdict.samples[at] = suspects[at] = False
        suspects &= ~self.having(frozenset({"total", "max", "min"})) & ~like.unrelated
        suspects &= (like.follows & like.coherent) | ~self.having(frozenset({"sum"}))
        if suspects.any():
            verdict.cautions.append(
                f"column {self.quoted(suspects)} is read as a sample, but may sum up others: if "
                "so, list it under `annotations`"
            )

    def _judge_empty(self, verdict: Verdict, like: Resemblance, hinted: Mask) -> None:
        """A failed sample stands among the others, or is named like them."""
        empty = verdict.samples & np.isnan(like.high)
        if not empty.any():
            return
        empty[empty] = np.isnan(self.values[:, empty]).all(axis=0)
        filled = verdict.samples & ~empty
        strange = empty & ~self._named_like(filled) & filled.any()
        verdict.samples &= ~(strange & hinted)
        strange &= ~hinted & ~self._among(filled)
        if strange.any():
            verdict.cautions.append(
                f"the empty column {self.quoted(strange)} is read as a sample: if it is none, list "
                "it under `annotations`"
            )

    def _named_like(self, others: Mask) -> Mask:
        """The same heading as one of `others`, but for its numbers."""
        shapes = [_NUMBERING.sub("0", words) for words in self.words]
        shapes = ["a0" if re.fullmatch(r"[a-z] ?0", shape) else shape for shape in shapes]
        known = {shape for shape, other in zip(shapes, others, strict=True) if other}
        return np.array([shape in known for shape in shapes])

    def _judge_measures(self, verdict: Verdict, like: Resemblance) -> None:
        """Each sample may have several columns: 'A count', 'A TPM', 'A stderr'."""
        known = headings.QUANTITIES | headings.STATISTICS
        if known.isdisjoint(self.vocabulary):
            return
        known |= headings.AVERAGES
        families: dict[tuple[str, ...], dict[tuple[str, ...], int]] = {}
        for at in np.flatnonzero(verdict.samples).tolist():
            measure = tuple(word for word in self.tokens[at] if word in known)
            sample = tuple(word for word in self.tokens[at] if word not in known)
            families.setdefault(measure, {})[sample] = at
        amounts = [key for key in families if headings.STATISTICS.isdisjoint(key)]
        samples = max((families[key] for key in amounts), key=len, default={})
        rivals = []
        for key, columns in families.items():
            shared = [sample for sample in columns if sample in samples]
            if len(shared) < 2:
                continue
            if key in amounts:
                rivals.append(_pattern([self.names[at] for at in columns.values()]))
                continue
            # 'WT RT 1' beside 'WT 1' is a sample at room temperature, if it looks like one.
            own, theirs = ([side[sample] for sample in shared] for side in (columns, samples))
            unlike = (like.distance > 0.2) | like.other_kind | like.unrelated
            if 2 * unlike[own].sum() >= len(own) or same_noise(self.values, own, theirs):
                verdict.samples[list(columns.values())] = False
        if len(rivals) > 1:
            offered = ", or ".join(f"`columns='{pattern}'`" for pattern in rivals)
            verdict.doubt = f"each sample has columns of {len(rivals)} kinds: pass {offered}"

    def _judge_repeats(self, verdict: Verdict) -> None:
        """The same samples twice, under one name or beside words that we do not know."""
        kept = np.flatnonzero(verdict.samples).tolist()
        names = [self.names[at] for at in kept]
        period = len(set(names))
        if 1 < period < len(names) and names == names[:period] * (len(names) // period):
            verdict.cautions.append(
                f"the names {some_of(names[:period], 3)} come {len(names) // period} times, and "
                "all are read as samples: if they are several measures of each, keep one"
            )
        for end in (0, -1) if len(kept) >= 6 and " " in self.parted else ():
            families: dict[str, dict[str, int]] = {}
            for at in kept:
                words = self.tokens[at].copy()
                families.setdefault(words.pop(end) if words else "", {})[" ".join(words)] = at
            first, second = [*families.values(), dict[str, int]()][:2]
            if len(first) >= 3 and first.keys() == second.keys():
                pair = list(first.values()), [second[sample] for sample in first]
                if same_noise(self.values, *pair):
                    one, other = (_pattern([self.names[at] for at in each]) for each in pair)
                    verdict.cautions.append(
                        f"the columns '{one}' and '{other}' are all read as samples, but seem to "
                        "be two measures of the same ones: if so, name one kind as the `columns`"
                    )

    def _judge_values(self, verdict: Verdict, like: Resemblance) -> None:
        """Columns that differ from the core although their headings give no reason."""
        distant = (like.distance > 0.4) | (like.decades > np.where(like.count < FEW, 3, 2))
        odd = verdict.samples & (distant | like.unrelated | like.other_kind)
        if not odd.any():
            return
        odd &= ~like.follows | (like.decades > 1.5) | (like.other_kind & (like.distance > 0.2))
        if not odd.any():
            return
        plain = verdict.samples & (like.count > 0)
        core = like.core & plain
        if core.sum() < 2 or not (like.coherent or 3 * (plain & ~odd).sum() >= 2 * plain.sum()):
            verdict.cautions.append(
                f"all columns of numbers are read as samples, but {self.quoted(odd)} and "
                f"{self.quoted(core & ~odd) or 'the rest'} are not alike: pass `transpose` if they "
                f"are genes, or {_SETTLE}"
            )
            return
        # A constant column may be the reference of ratios.
        excused = self._named_like(core & ~odd) | self.having(headings.CONTROLS)
        excused |= like.follows | (like.low == like.high) | (like.count < FEW)
        foreign = odd & like.other_kind & (like.unrelated | (like.distance > 0.2)) & ~excused
        strong = distant & (like.unrelated | like.other_kind | (like.decades > 2))
        foreign |= odd & strong & ~excused & ~self._adjoining(core, verdict.samples)
        unclear = odd & strong & ~foreign & ~excused
        slight = odd & ~foreign & (strong | (len(odd) <= _MANY))
        verdict.samples &= ~foreign
        if foreign.any():
            verdict.cautions.append(
                f"the numbers in column {self.quoted(foreign)} are unlike the "
                "samples', so it is kept as an annotation: name the `columns` to decide otherwise"
            )
        if unclear.any():
            verdict.doubt = verdict.doubt or (
                f"column {self.quoted(unclear)} does not resemble the samples, such as "
                f"'{self.names[core.argmax()]}': {_SETTLE}"
            )
        elif slight.any():
            verdict.cautions.append(
                f"column {self.quoted(slight)} is read as a sample, but is unlike the others: if "
                "it is none, list it under `annotations`"
            )

    def as_genes(self) -> Verdict:
        """Genes differ in level, so only headings, places and whole numbers tell a trait."""
        cells = np.nan_to_num(self.values[:500])
        whole = (cells == np.rint(cells)).all(axis=0) & cells.any(axis=0)
        other_kind = whole & (4 * whole.sum() <= len(whole)) & (len(cells) >= 4)
        # GC and IDS are genes.
        symbol = np.array([len(name) <= 3 and name[:1].isupper() for name in self.names])
        symbol &= np.array(self.words) != "id"
        traits = self.having(headings.TRAITS)
        named = (traits & (2 * traits.sum() <= len(traits))) | (
            self.listed & (~symbol | other_kind)
        )
        verdict = Verdict(~named | (self._among(~named) & ~other_kind))
        outer = other_kind & ~named & ~self._among(~other_kind & ~named) & (len(cells) >= FEW)
        if outer.any():
            verdict.cautions.append(
                f"column {self.quoted(outer)} is read as a gene, but holds whole numbers beside "
                "fractions: if it describes the samples, list it under `annotations`"
            )
        return verdict


def _pattern(names: list[str]) -> str:
    """What picks these columns: their common start and end around a star, or else their list."""
    start, end = map(commonprefix, (names, [name[::-1] for name in names]))
    end = end[::-1]
    return f"{start}*{end}" if len(start + end) > 2 else ",".join(names[:3]) + ",..."
