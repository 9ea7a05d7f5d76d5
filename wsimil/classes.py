"""Which class is the positive one."""

from collections.abc import Sequence

from wsimil.errors import WsimilError, listing
from wsimil.names import folded

_POSITIVE_NAMES = ("tumor", "tumour", "metastasis", "malignant", "cancer", "positive", "mutant", "yes", "true", "1")


def positive_class(classes: Sequence[str], named: str | None) -> tuple[int, bool]:
    """The positive class's number, and whether it is only a guess."""
    keys = [folded(name) for name in classes]
    if named is not None:
        if folded(named) not in keys:
            raise WsimilError(f"--positive {named} is not one of the classes. Choose from: {listing(classes)}.")
        return keys.index(folded(named)), False
    recognised = [index for index, key in enumerate(keys) if key in _POSITIVE_NAMES]
    return (recognised[0], False) if len(recognised) == 1 else (len(classes) - 1, True)
