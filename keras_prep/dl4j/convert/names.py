"""Keras names for DL4J's names."""

import re
import unicodedata
from collections.abc import Container, Sequence


class Names:
    """Hands out unique names that every backend accepts.

    TensorFlow refuses spaces, markup and other scripts in a layer's name, torch refuses dots, and
    Keras slashes. A name that needs no change is kept for its owner.
    """

    def __init__(self, dl4j_names: Sequence[str]) -> None:
        kept = {name for name in dl4j_names if name and _portable(name) == name}
        self._taken = set(kept)
        self._own = {
            name: name if name in kept else self.fresh(_portable(name) or f"layer{index}")
            for index, name in enumerate(dl4j_names)
        }
        self._unused = set(dl4j_names)

    def own(self, dl4j_name: str) -> str:
        """The Keras spelling of a DL4J name."""
        return self._own[dl4j_name]

    def claim(self, dl4j_name: str, role: str | None = None) -> str:
        """Name a Keras layer: the first with no role gets DL4J's name, the others a suffix."""
        own = self._own[dl4j_name]
        if role is None and dl4j_name in self._unused:
            self._unused.remove(dl4j_name)
            return own
        return self.fresh(own if role is None else f"{own}_{_portable(role)}")

    def fresh(self, base: str) -> str:
        name = unused_name(base, self._taken)
        self._taken.add(name)
        return name


def unused_name(base: str, *taken: Container[str]) -> str:
    """`base`, or else the first of `base_2`, `base_3`, ... that is free."""
    name, number = base, 1
    while any(name in names for names in taken):
        number += 1
        name = f"{base}_{number}"
    return name


def _portable(name: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", name[:200]) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9_-]+", "_", "".join(letters)).strip("_-")
