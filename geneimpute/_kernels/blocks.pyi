from ..arrays import Doubles, Indexes, Mask

def predict(
    values: Doubles,
    genes: Indexes,
    donors: Indexes,
    known: Mask,
    wanted: Mask,
    k: int,
    ridges: Doubles,
    threads: int,
    isa: int,
    *,
    center: bool,
    by_pca: bool = False,
    choice: tuple[float, int] | None = None,
) -> Doubles: ...
