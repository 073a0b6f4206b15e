"""How a methods paragraph names each method, and the works that it cites."""

IMPUTATION_METHODS = {
    "auto": "a multivariate normal model fitted by expectation-maximisation (Dempster et al. 1977) "
    "and refined by local covariances",
    "gaussian": "a multivariate normal model fitted by expectation-maximisation "
    "(Dempster et al. 1977)",
    "knn": "k nearest neighbours (Troyanskaya et al. 2001)",
    "sknn": "sequential k nearest neighbours (Kim et al. 2004)",
    "mknn": "Mahalanobis nearest neighbours (after Yang et al. 2005)",
    "svd": "iterated singular value decomposition (Troyanskaya et al. 2001)",
    "bpca": "Bayesian principal component analysis (Oba et al. 2003)",
    "lls": "local least squares (Kim et al. 2005)",
    "bisa": "biclusters found by simulated annealing (after Zhu et al. 2017)",
    "bibpca": "bicluster-based Bayesian principal component analysis (Meng et al. 2014)",
    "biills": "bicluster-based iterated local least squares (after Cheng et al. 2012)",
    "nmf": "non-negative matrix factorisation (Lee and Seung 2001)",
    "minprob": "draws near each sample's lowest values (Lazar et al. 2016)",
    "downshift": "draws from a down-shifted normal distribution (Tyanova et al. 2016)",
    "mean": "each gene's mean",
    "zero": "zero",
}

FACTORISATION_METHODS = {
    "hals": "hierarchical alternating least squares (Cichocki and Phan 2009)",
    "mu": "multiplicative updates of the squared error (Lee and Seung 2001)",
    "kl": "multiplicative updates of the Kullback-Leibler divergence (Lee and Seung 2001)",
    "gnmf": "graph-regularised non-negative matrix factorisation (Cai et al. 2011)",
    "mrcnmf": "a reconstruction of multi-regulariser constrained NMF, which adds low-rank and "
    "sparse terms to graph-regularised NMF (Cai et al. 2011)",
}

GENE_SCORES = {
    "rfsc": "the revised feature score criterion, which adds a reward for unequal spread to the "
    "signal-to-noise ratio (Golub et al. 1999)",
    "s2n": "the signal-to-noise ratio (Golub et al. 1999)",
    "clustered_s2n": "the signal-to-noise ratio (Golub et al. 1999), with one gene kept from each "
    "group of correlated genes",
}

REFERENCES = {
    "Brunet et al. 2004": "Proceedings of the National Academy of Sciences 101:4164",
    "Cai et al. 2011": "IEEE Transactions on Pattern Analysis and Machine Intelligence 33:1548",
    "Cheng and Church 2000": "Proceedings of Intelligent Systems for Molecular Biology 8:93",
    "Cheng et al. 2012": "Pattern Recognition 45:1281",
    "Cichocki and Phan 2009": "IEICE Transactions on Fundamentals E92-A:708",
    "Dempster et al. 1977": "Journal of the Royal Statistical Society B 39:1",
    "Golub et al. 1999": "Science 286:531",
    "Kim et al. 2004": "BMC Bioinformatics 5:160",
    "Kim et al. 2005": "Bioinformatics 21:187",
    "Lazar et al. 2016": "Journal of Proteome Research 15:1116",
    "Lee and Seung 2001": "Advances in Neural Information Processing Systems 13:556",
    "Meng et al. 2014": "IEEE Journal of Biomedical and Health Informatics 18:863",
    "Oba et al. 2003": "Bioinformatics 19:2088",
    "Troyanskaya et al. 2001": "Bioinformatics 17:520",
    "Tyanova et al. 2016": "Nature Methods 13:731",
    "Yang et al. 2005": "Computer Applications 25(12):2868",
    "Zhu et al. 2017": "doi:10.3969/j.issn.1000-386x.2017.11.046",
}


def imputation_phrase(method: str) -> str:
    return IMPUTATION_METHODS.get(method, f"the method '{method}'")


def references_in(paragraph: str) -> list[str]:
    return [f"{work}, {place}." for work, place in REFERENCES.items() if work in paragraph]
