"""Labels that the data brings along: AnnData's `obs`, or a file's sample annotations."""

from typing import Any

from ..errors import OptionError, some_of


def annotated(data: Any, labels: Any, option: str) -> Any:
    """The values of the annotation that `labels` names, in any letter case; or `labels` itself."""
    if not isinstance(labels, str):
        return labels
    offered = sample_annotations(data)
    if not offered:
        raise OptionError(
            option,
            f"must hold one label for each sample: {labels!r} could name a sample annotation, but "
            "the matrix has none (AnnData and the result of read_table can)",
        )
    found = [values for name, values in offered if name == labels] or [
        values
        for name, values in offered
        if name.lower() == labels.lower().removeprefix("!sample_")
    ]
    if len(found) == 1:
        return found[0]
    # The likely ones first: those that sort the samples into a few classes.
    offered.sort(key=lambda note: not 1 < len(set(map(str, note[1]))) < len(note[1]))
    names = some_of([*dict.fromkeys(f"'{name}'" for name, _ in offered)], 12)
    raise OptionError(
        option,
        f"must name one of the sample annotations ({names}), but {labels!r} names "
        f"{len(found) or 'none'}",
    )


def sample_annotations(data: Any) -> list[tuple[str, list[Any]]]:
    """Each one's name and values."""
    if hasattr(data, "obs_names"):
        return [(str(name), column.tolist()) for name, column in data.obs.items()]
    notes = getattr(getattr(data, "annotations", None), "samples", ())
    plain = [(note.name, list(note.values)) for note in notes]
    # GEO's characteristics are "name: value", and a name need not keep to one line.
    keyed: dict[str, list[Any]] = {}
    for values in (values for name, values in plain if name.startswith("characteristics")):
        for sample, cell in enumerate(values):
            name, colon, value = str(cell).partition(":")
            if colon:
                keyed.setdefault(name.strip(), [None] * len(values))[sample] = value.strip()
    return [*keyed.items(), *(note for note in plain if note[0] not in keyed)]
