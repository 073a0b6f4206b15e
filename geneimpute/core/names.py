"""Match the names of samples, and the ids of genes, across their spellings.

Equal names match first. The others match by their normal forms, and only one to one.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ..arrays import Indexes
from ..errors import FallbackWarning, Note, some_of, warn_caller
from ..io.headings import QUANTITIES, plain_words

_ENDINGS = (
    *("raw", "d", "wiff", "wiff2", "mzml", "mzxml", "dia", "htrms", "bam", "sam", "cram", "fastq"),
    *("fq", "cel", "idat", "gpr", "txt", "tsv", "csv", "tab", "sf", "results", "gz"),
)
_ENDING = re.compile(rf"(?<=.)(\.({'|'.join(_ENDINGS)}))+$", re.IGNORECASE)
# One of these shows that the words around a name come from a file or a program: 'new_A1' is not A1.
_WRAPPINGS = QUANTITIES | {
    *_ENDINGS,
    *("totalquantity", "ms1quantity", "ms2quantity", "abundances", "ratio"),
}
# Of a cell, or of a patient. What follows tells of the library or the aliquot.
_BARCODE = re.compile(r"[acgt]{8,}|(tcga|target) \w\w \w+( \w+)*")
_VIAL = re.compile(r"^((?:tcga|target) \w\w \w+ \d\d)([a-z])\b")
# R puts an X before a leading digit. A separator matters only between two digits.
_NEEDLESS = re.compile(r"^x ?(?=\d)|(?<!\d) | (?!\d)")
# Ensembl's and RefSeq's versions, and the design suffix of EPIC v2. AC004556.1 is a gene's name.
_VERSION = re.compile(r"^(ens[a-z]*\d+|[nx][mrp]_\d+|cg\d+)(\.\d+|_[bt][co]\d\d)$")
# Only so many of a name's last words are searched, at a cost that grows with their cube.
_MOST_WORDS = 30


def as_text(name: Any) -> str:
    """pandas turns whole numbers, such as Entrez ids, into floats if one is missing."""
    return str(int(name) if isinstance(name, float) and name % 1 == 0 else name)


def examples(names: Iterable[Any]) -> str:
    """The first three, for a message."""
    return ", ".join(f"'{name}'" for name, _ in zip(names, range(3), strict=False))


def loose_matches(pairs: Mapping[str, str], noun: str) -> list[str]:
    """A sentence on those of our names that they spell otherwise, if there are any."""
    loose = [(theirs, ours) for ours, theirs in pairs.items() if ours != theirs]
    more = f", and {len(loose) - 1:,} more were matched likewise" * (len(loose) > 1)
    return [f"'{theirs}' is taken to name the {noun} '{ours}'{more}" for theirs, ours in loose[:1]]


def gene_rows(wanted: Sequence[Any], offered: Sequence[Any]) -> Indexes:
    """Each wanted gene's place among those offered, or -1. Repeated names pair up in order."""
    if (rows := _plain_rows(wanted, offered)) is not None:
        return rows
    ours, theirs = _with_turns(wanted), _with_turns(offered)
    places = {key: row for row, key in enumerate(theirs)}
    repeated = dict.fromkeys(name for name, turn in ours + theirs if turn)
    known = dict(ours) if repeated else {}
    if shared := [f"'{name}'" for name in repeated if (name, 0) in places and name in known]:
        problem = "genes of one name are paired in their order, which may be wrong"
        warn_caller(FallbackWarning(f"{problem}: {some_of(shared)}"))
    rows = np.array([places.pop(key, -1) for key in ours], np.intp)
    absent, others = np.flatnonzero(rows < 0).tolist(), list(places.values())
    if not (absent and others):
        return rows
    forms = (
        _gene_forms(side[at][0] for at in left) for side, left in ((ours, absent), (theirs, others))
    )
    pairs = [(absent[own], others[other]) for own, other in _one_to_one(*forms)]
    for own, other in pairs:
        rows[own] = other
    for sentence in loose_matches({ours[own][0]: theirs[other][0] for own, other in pairs}, "gene"):
        warn_caller(Note(sentence))
    return rows


def match_samples(wanted: Iterable[str], offered: Iterable[str]) -> dict[str, str]:
    """For each wanted sample that has one, its name among those offered."""
    ours, theirs = list(dict.fromkeys(wanted)), list(dict.fromkeys(filter(None, offered)))
    found = {name: name for name in set(ours).intersection(theirs)}
    for pairs_of in _in_any_case, _in_normal_form, _one_within_the_other:
        if len(found) < min(len(ours), len(theirs)):
            taken = set(found.values())
            pairs = ((ours[own], theirs[other]) for own, other in pairs_of(ours, theirs))
            found = {own: other for own, other in pairs if other not in taken} | found
    return {name: found[name] for name in ours if name in found}


def _plain_rows(wanted: Sequence[Any], offered: Sequence[Any]) -> Indexes | None:
    """Without a loop in Python, if no name is repeated and none is left on both sides."""
    ours, theirs = (
        side.tolist() if hasattr(side, "tolist") else side for side in (wanted, offered)
    )
    places = dict(zip(theirs, range(len(theirs)), strict=True))
    rows = np.fromiter(map(places.get, ours, repeat(-1)), np.intp, len(ours))
    taken = np.bincount(rows + 1)[1:]
    unique = len(places) == len(theirs) and taken.max(initial=0) < 2
    return rows if unique and taken.sum() == min(len(ours), len(theirs)) else None


def _with_turns(names: Sequence[Any]) -> list[tuple[str, int]]:
    seen: dict[str, int] = {}
    keys = []
    for name in map(as_text, names):
        seen[name] = turn = seen.get(name, -1) + 1
        keys.append((name, turn))
    return keys


def _gene_forms(names: Iterable[str]) -> list[str]:
    words = _words([_VERSION.sub(r"\1", name.strip().lower()) for name in names])
    # Separators stay, if not their kind: H1-2 and H12 are two genes.
    return [re.sub(r"^x(?=\d)", "", each) if each[:1] == "x" else each for each in words]


def _one_to_one(ours: Sequence[str], theirs: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the forms that each side has exactly once."""
    claims, offers = Counter(ours), Counter(theirs)
    places = {form: at for at, form in enumerate(theirs) if form and offers[form] == 1}
    return [
        (at, places[form]) for at, form in enumerate(ours) if form in places and claims[form] == 1
    ]


def _words(names: list[str]) -> list[str]:
    """CD4+ is not CD4-."""
    return plain_words([name.replace("+", " plus ") for name in names])


def _sample_words(names: list[str], endings: bool) -> list[str]:
    """Folders stay if they tell the names apart, as in 'A1/quant.sf'."""
    bare = [re.split(r"\\|/(?![LM]\b)", name)[-1] for name in names]  # SILAC's H/L is no path
    names = bare if len(set(bare)) == len(names) else names
    words = _words(names if endings else [_ENDING.sub("", name) for name in names])
    return [_VIAL.sub(r"\1 \2", each) for each in words]


def _in_any_case(ours: list[str], theirs: list[str]) -> list[tuple[int, int]]:
    return _one_to_one(*([name.strip().lower() for name in side] for side in (ours, theirs)))


def _in_normal_form(ours: list[str], theirs: list[str]) -> list[tuple[int, int]]:
    sides = (_sample_words(side, False) for side in (ours, theirs))
    return _one_to_one(*([_NEEDLESS.sub("", words) for words in side] for side in sides))


def _one_within_the_other(ours: list[str], theirs: list[str]) -> list[tuple[int, int]]:
    """As 'A1' is in 'LFQ intensity A1', or a barcode in one with a tail."""
    pairs = _containing(ours, theirs)
    wrapped = {own for own, _ in pairs}
    pairs += [(own, other) for other, own in _containing(theirs, ours) if own not in wrapped]
    claims, offers = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    pairs = [(own, other) for own, other in pairs if claims[own] == offers[other] == 1]
    # A bare number, as of a replicate, occurs in names by chance: it must fit every sample.
    return [pair for pair in pairs if len(pairs) == len(ours) or not theirs[pair[1]].isdecimal()]


def _containing(outer: list[str], inner: list[str]) -> list[tuple[int, int]]:
    cores = _sample_words(inner, False)
    counts, places = Counter(cores), {core: at for at, core in enumerate(cores)}
    wrapped = _sample_words(outer, True)
    shared = set.intersection(*(set(words.split()) for words in wrapped)) if outer[1:] else set()
    runs = (_longest_within(words, counts, shared) for words in wrapped)
    return [(at, places[run]) for at, run in enumerate(runs) if run and counts[run] == 1]


def _longest_within(words: str, known: Container[str], shared: set[str]) -> str:
    """The longest run of these words that is known; nothing if there are several.

    One of words that are `shared` by all names, such as 'sample', yields to any other.
    """
    parts = words.split()[-_MOST_WORDS:]
    for size in range(len(parts), 0, -1):
        runs = {" ".join(parts[at : at + size]) for at in range(len(parts) - size + 1)}
        if found := [run for run in runs if run in known]:
            found = [run for run in found if not shared.issuperset(run.split())] or found
            run = found[0]
            around = set(parts) - set(run.split())
            has_tail = words.startswith(run) and _BARCODE.fullmatch(run)
            return (
                run if len(found) == 1 and (not around or around & _WRAPPINGS or has_tail) else ""
            )
    return ""
