"""Which class is the positive one."""

from collections.abc import Sequence

from wsimil.errors import WsimilError, listing
from wsimil.names import folded

_POSITIVE_NAMES = ("tumor", "tumour", "metastasis", "malignant", "cancer", "positive", "mutant", "yes", "true", "1")


def positive_class(classes: Sequence[str], named: str | None) -> tuple[int, bool]:
    """The positive class's number, and whether it is only a guess."""
    if named is not None:
        return class_number(classes, named, "--positive"), False
    recognised = [index for index, name in enumerate(classes) if folded(name) in _POSITIVE_NAMES]
    return (recognised[0], False) if len(recognised) == 1 else (len(classes) - 1, True)


def class_number(classes: Sequence[str], named: str, option: str) -> int:
    keys = [folded(name) for name in classes]
    if folded(named) not in keys:
        raise WsimilError(f"{option} {named} is not one of the classes. Choose from: {listing(classes)}.")
    return keys.index(folded(named))
