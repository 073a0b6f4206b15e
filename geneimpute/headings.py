"""What a heading says about its column or row."""

import re

_KINDS = (
    "(?:gene|probe|probeset|protein|transcript|feature|tracking|target|sample|cell|row|"
    "ensembl|ensemblgene|entrez|entrezgene|ncbi|ncbigene|uniprot|refseq|hgnc|illumina|ilmn|locus|"
    "hugo|mirna|cpg|peptide|unique|clone|spot|reporter|systematic)"
)
_LABEL = re.compile(
    rf"{_KINDS}s?(?:ids?|names?|symbols?|number|tag)?|ids?|idref|uid|uniqid|names?|symbols?|y?orf|"
    r"index|accession|identifier|unnamed0|x|no|"
)
_ANNOTATION = re.compile(
    r"gweight|gorder|gid|description|chr|chrom|chromosome(?:name)?|seqnames?|start|end|stop|strand|"
    r"(?:gene|transcript|effective|eff|sequence)?length|width|pos|position|mapinfo|gc(?:content)?|"
    r"(?:start|end)position|basemean|aveexpr|logfc|log2fc|log2foldchange|pval|pvalue|padj|adjpval|"
    r"qvalue|fdr|notes?|comments?|ncells(?:bycounts)?|ncounts|totalcounts|dispersions(?:norm)?"
)
_SAMPLE_ANNOTATION = re.compile(r"eweight|eorder|class|group|batch|condition|label|replicate")
_SUMMARY = re.compile(r"(?:grand)?totals?|sum|average")


def _word(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def names_labels(heading: str) -> bool:
    """As 'gene', 'ID_REF' and an empty heading do."""
    word = _word(heading)
    return bool(_LABEL.fullmatch(word) or re.search(r"[a-z][ _.]ids?$", heading.lower()))


def names_annotation(heading: str) -> bool:
    """Whether a column is not a sample even if it holds numbers, as 'Length' and 'entrez_id'."""
    word = _word(heading)
    # These label rows when they come first, but may well be samples elsewhere.
    if word in ("", "x", "no", "sample", "cell", "target", "protein", "mirna"):
        return False
    return bool(_ANNOTATION.fullmatch(word)) or names_labels(heading)


def names_sample_annotation(heading: str) -> bool:
    return bool(_SAMPLE_ANNOTATION.fullmatch(_word(heading)))


def names_summary(heading: str) -> bool:
    return bool(_SUMMARY.fullmatch(_word(heading)))
