"""Letting two optimizers keep one state."""

from collections.abc import Iterable, Mapping

import keras


def adopt_variables(
    optimizer: keras.Optimizer,
    replacements: Mapping[int, keras.Variable],
    further: Iterable[keras.Variable],
) -> None:
    """Replace some of a built optimizer's variables, given by their ids, and list further ones."""
    attributes = vars(optimizer)
    attributes.update(
        {k: replacements[id(v)] for k, v in attributes.items() if id(v) in replacements}
    )
    own = [replacements.get(id(each), each) for each in optimizer._variables]
    attributes["_variables"] = [*own, *further]
