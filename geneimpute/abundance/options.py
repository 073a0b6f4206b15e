"""The options of `differential`, from which its checks and the command's flags derive."""

from dataclasses import dataclass

from ..options import option


@dataclass(frozen=True)
class Settings:
    min_fold_change: float = option(
        1.0, "Test for a change of more than this factor, such as 1.2.", minimum=1
    )
    log: bool | None = option(None, "Short for the units linear and, if negated, log2.")
    gaps: bool = option(True, "Count gaps as evidence of a low level.")
    trend: bool = option(True, "Let the expected variance follow the intensity or the count.")
    equal_variances: bool | None = option(
        None,
        "Give all groups one variance. By default they have one only if gaps and trend are both "
        "off, which is limma's test.",
    )

    @property
    def pools_variances(self) -> bool:
        if self.equal_variances is None:
            return not (self.gaps or self.trend)
        return self.equal_variances

    @property
    def is_limma(self) -> bool:
        return self.pools_variances and not (self.gaps or self.trend)
