"""The model behind the fills of `auto` or `gaussian`, in words."""

from ..imputation.report import Report
from .wording import percent, shown


def choices(report: Report) -> list[dict[str, str]]:
    """Rows for a listing; none for other methods, or if there was nothing to fit."""
    if "covariance" not in report.details:
        return []
    details, logged = report.details, report.parameters["scale"] == "log"
    rows = {
        "Gaps": _gaps(report),
        "Scale": "Log-like, which suits raw intensities and counts. Fills are on the input's scale."
        if logged
        else "Linear: the values were modelled as they are.",
        "Covariance": f"{details['covariance'].capitalize()}, fitted to "
        f"{details['fitted_genes']:,} {_lines(report)} with a ridge of "
        f"{shown(report.parameters['ridge'])}"
        + (", then refined for each from those most like it." if details["local"] else "."),
    }
    if "hidden_cells" in details:
        rows["Tuning"] = (
            f"On {details['hidden_cells']:,} hidden cells, where NRMSE was "
            f"{details['estimated_nrmse']:.3f} on the model's scale."
        )
    return [{"choice": name, "outcome": text} for name, text in rows.items()]


def model_sentence(report: Report) -> str:
    """For the methods paragraph, with a space in front."""
    if "detection_limit" not in report.details:
        return ""
    return (
        " Values were taken to be missed more often when low, around a fitted detection limit of "
        f"{_limit(report)}."
    )


def _gaps(report: Report) -> str:
    details = report.details
    if "detection_limit" not in details:
        return "Not censored: a gap was taken to say nothing of its value."
    text = (
        "Censored: low values were taken to be missed more often. The detection limit is near "
        f"{_limit(report)}, and {percent(details['dropout_rate'])} of the "
        "values far above it are missed too."
    )
    if absent := details.get("absent_cells"):
        text += f" {absent:,} cells were judged absent, and filled near the limit."
    return text


def _limit(report: Report) -> str:
    return shown(float(f"{report.details['detection_limit']:.3g}"))


def _lines(report: Report) -> str:
    genes, samples = report.filled.shape
    return "genes" if genes >= samples else "samples"
