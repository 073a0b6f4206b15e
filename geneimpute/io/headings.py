"""What a heading suggests about its column or row. The values have the last word: see `columns`."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..arrays import Mask

_KINDS = (
    "(?:gene|probe|probeset|protein|transcript|feature|tracking|target|sample|cell|row|"
    "ensembl|ensemblgene|entrez|entrezgene|ncbi|ncbigene|uniprot|refseq|hgnc|illumina|ilmn|locus|"
    "hugo|mirna|cpg|peptide|unique|clone|spot|reporter|systematic)"
)
_LABELS = (
    rf"{_KINDS}s?(?:ids?|names?|symbols?|number|tag)?|ids?|idref|uid|uniqid|names?|symbols?|y?orf|"
    r"index|accession|identifier|unnamed0|x|no|"
)
_LABEL = re.compile(_LABELS)
# Made from the samples, or weights beside them, so that they may look just like one.
_DERIVED = "gweight|gorder|basemean|aveexpr|logfc|log2fc|log2foldchange|logcpm|intensity|abundance"
_ANNOTATION = re.compile(
    rf"{_LABELS}|{_DERIVED}|"
    r"gid|description|chr|chrom|chromosome(?:name)?|seqnames?|start|end|stop|strand|"
    r"(?:gene|transcript|effective|eff|sequence)?length|width|pos|position|mapinfo|gc(?:content)?|"
    r"(?:start|end)position|pval|pvalue|padj|adjpval|"
    r"qvalue|fdr|lod|missing(?:data)?freq|notes?|comments?|ncells(?:bycounts)?|ncounts|totalcounts|"
    r"dispersions(?:norm)?"
)
# These label rows when they come first, but may well be samples elsewhere.
_LABELS_IF_FIRST = frozenset(("", "x", "no", "sample", "cell", "target", "protein", "mirna"))
_SAMPLE_ANNOTATION = re.compile(r"eweight|eorder|class|group|batch|condition|label|replicate")
_SUMMARY = re.compile(r"(?:grand)?totals?|sum|average")
# What was measured, as against where.
_FEATURE = (
    r"(?:pg|pep|eg|full|modified|stripped|annotated|naked|mod|leading|razor|master|unimod)*"
    r"(?:gene|transcript|probe|protein|peptide|sequence|precursor|ion|feature|transition|psm|target|"
    r"compound|molecule|metabolite|lipid|analyte|assay|olink|uniprot|cpg|mirna|symbol|tracking)s?"
    r"(?:modified|sequence|group|accession|symbol|name|id|s|unimodids|monoisotopicmasses)*"
)
# What tells apart the rows of one protein or peptide.
_QUALIFIER = (
    r"(?:precursor|product|fragment|fg|f)?charge(?:state)?|z|(?:protein|site|ptm)?positions?|site|"
    r"positions?withinproteins?|multiplicity|(?:assigned)?modifications|fragment(?:ion)?|"
    r"f?frg(?:ion|losstype)|(?:precursor|product)?adduct"
)
_BREAK = re.compile(r"[^\w\0][^\w\0]*")
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_PAIRS = re.compile(r"\b([pq]) (?=val)|\b(m) (?=z\b)|\b(conf) (?=lo|hi)")


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words in the headings of columns that describe a row, or the quality of a measurement.
STATISTICS = _vocabulary(
    "pval pvals pvalue pvalues qval qvalue padj fdr detection modifications proteins razor "
    "score scores probability prob pep peptides psm psms spectra spectral sequences coverage mass "
    "mw kda weight mz rt retention charge length size coordinate position start end chromosome "
    "description name names annotation comment flag call sd se sem std stdev stddev stderr lfcse "
    "cv rsd variance var stat statistic fc lfc logfc fold foldchange rank number num nbeads beads "
    "unique ppm error quality confidence pi percent pct anova conflo confhi bead spec "
    "npeaks mzmed mzmin mzmax rtmed rtmin rtmax"
)
AVERAGES = _vocabulary("mean average avg median total sum max min")
QUANTITIES = _vocabulary(
    "apex vol volume "
    "intensity abundance area height signal count counts reads fpkm rpkm tpm cpm beta lfq maxlfq "
    "ibaq quantity normalized normalised norm raw scaled methylated unmethylated"
)
# A heading of nothing but these says what was measured, and not in which sample.
_MEASURE_WORDS = (STATISTICS | AVERAGES | QUANTITIES) - {"beta", "norm"} | _vocabulary(
    "protein peptide precursor fragment reference combined summed top best log log2 ms1 ms2"
)
# What a study records of each sample.
TRAITS = _vocabulary(
    "class classes group groups batch condition label labels replicate age sex gender bmi weight "
    "height time timepoint day week dose diagnosis disease outcome status stage grade survival "
    "event response treatment target y cluster subtype type order injection plate plex patient "
    "subject donor cohort phenotype genotype"
)
# Samples that are meant to be unlike the others.
CONTROLS = _vocabulary("blank blk control ctrl neg negative igg mock ntc qc buffer water input")


def plain_words(headings: Sequence[str]) -> list[str]:
    """In lower case, with a space for any punctuation, so that R's 'LFQ.intensity' matches too."""
    # Single cells have very many headings, so here and in `Headings` they are searched together.
    joined = "\0".join(headings).lower().replace("_", " ")
    if joined.count("\0") >= len(headings):
        return [letters(heading.replace("\0", " "), " ").strip() for heading in headings]
    return _BREAK.sub(" ", joined).replace(" \0", "\0").replace("\0 ", "\0").strip().split("\0")


def letters(heading: str, joint: str = "") -> str:
    """Its letters and digits, in lower case, with `joint` for any punctuation."""
    return _BREAK.sub(joint, heading.lower().replace("_", " "))


def names_labels(heading: str) -> bool:
    """As 'gene', 'ID_REF' and an empty heading do."""
    word = letters(heading)
    return bool(_LABEL.fullmatch(word) or re.search(r"[a-z][ _.]ids?$", heading.lower()))


def names_annotation(heading: str) -> bool:
    """Whether this is the usual heading of an annotation, as 'Length' and 'entrez_id' are."""
    return _words_name_annotation(letters(heading, " ").strip())


def _words_name_annotation(words: str) -> bool:
    if words[-1:].isdigit():  # The usual case, settled quickly.
        return words == "unnamed 0"
    word = words.replace(" ", "")
    if word in _LABELS_IF_FIRST:
        return False
    return bool(_ANNOTATION.fullmatch(word)) or words.endswith((" id", " ids"))


def names_feature(heading: str) -> bool:
    """As 'Protein.Group' and 'ModifiedSequence_Charge' do, but not 'name'."""
    return bool(re.fullmatch(f"{_FEATURE}(?:{_QUALIFIER})*", letters(heading)))


def names_peptide(heading: str) -> bool:
    return bool(re.search("sequence|peptide", heading.lower()))


def names_qualifier(heading: str) -> bool:
    """As a site's position and an ion's charge do."""
    return bool(re.fullmatch(_QUALIFIER, letters(heading)))


def names_sample_annotation(heading: str) -> bool:
    return bool(_SAMPLE_ANNOTATION.fullmatch(letters(heading)))


def names_summary(heading: str) -> bool:
    return bool(_SUMMARY.fullmatch(letters(heading)))


class Headings:
    """A header's words, in which 'MaxPepProb' is three and 'p-value' is one."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.words = parted = plain_words(names)
        if _CAMEL.search("\0".join(names)):
            parted = plain_words([_CAMEL.sub(" ", name) for name in names])
        self._parted = "\0".join(parted)
        if any(word in self._parted for word in ("val", "m z", "conf ")):
            self._parted = _PAIRS.sub(r"\1\2\3", self._parted)
        self.vocabulary = set(self._parted.replace("\0", " ").split())

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [words.split() for words in self._parted.split("\0")]

    def having(self, vocabulary: frozenset[str]) -> Mask:
        if vocabulary.isdisjoint(self.vocabulary):
            return np.zeros(len(self.names), bool)
        return np.array([not vocabulary.isdisjoint(tokens) for tokens in self.tokens])

    def listed(self) -> Mask:
        """The usual headings of annotations."""
        return np.array(list(map(_words_name_annotation, self.words)))

    def measures(self) -> Mask:
        """Those that name no sample: 'Unique Intensity' or 'baseMean', but not 'Score' alone."""
        found = self.having(_MEASURE_WORDS)
        for at in np.flatnonzero(found).tolist():
            found[at] = len(self.tokens[at]) > 1 and _MEASURE_WORDS.issuperset(self.tokens[at])
        derived = set(_DERIVED.split("|"))
        return found | np.array([words.replace(" ", "") in derived for words in self.words])
