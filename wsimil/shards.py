"""Dividing a cohort's slides among the jobs of an array."""

import re
from dataclasses import dataclass
from typing import Self

from wsimil.errors import WsimilError
from wsimil.store.fingerprint import fingerprint


@dataclass(frozen=True)
class Shard:
    """A slide's shard follows from its id alone. Jobs therefore agree on it even while slides are still being added,
    as when one extracts while another is still tiling.
    """

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if text is None:
            return cls()
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise WsimilError(f"--shard takes I/N with I from 1 to N, as in 1/3, not {text}. Number an array from 1.")
        return cls(int(match[1]), int(match[2]))

    def __contains__(self, slide_id: str) -> bool:
        return int(fingerprint(slide_id), 16) % self.count == self.number - 1


WHOLE = Shard()
