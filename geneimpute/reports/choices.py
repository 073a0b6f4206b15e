"""The model behind the fills of `auto` or `gaussian`, in words."""

from ..core.report import Report
from .causes import causes_sentence, design_sentence
from .wording import shown


def choices(report: Report) -> list[dict[str, str]]:
    """Rows for a listing; none for other methods, or if there was nothing to fit."""
    if "covariance" not in report.details:
        return []
    details, logged = report.details, report.parameters["scale"] == "log"
    rows = {
        "Gaps": model_sentence(report).strip(),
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
            f"On {details['hidden_cells']:,} hidden cells. The real gaps' expected NRMSE is "
            f"{details['estimated_nrmse']:.3f} on the model's scale."
        )
    return [{"choice": name, "outcome": text} for name, text in rows.items()]


def model_sentence(report: Report) -> str:
    """For the methods paragraph, with a space in front."""
    sentences = design_sentence(report.details), causes_sentence(report.details)
    return "".join(f" {sentence}" for sentence in sentences if sentence)


def _lines(report: Report) -> str:
    genes, samples = report.filled.shape
    return "genes" if genes >= samples else "samples"
