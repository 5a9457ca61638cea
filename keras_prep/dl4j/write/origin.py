"""Remembering the file that a model was loaded from, and writing the model back in its form."""

import base64
import hashlib
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import keras
import numpy as np

from keras_prep.dl4j.convert.conversion import Conversion
from keras_prep.dl4j.describe.parameters import Parameter
from keras_prep.dl4j.errors import TrainingWarning
from keras_prep.dl4j.layers.dl4j_input import DL4JInput, Origin
from keras_prep.dl4j.read.archive import (
    CONFIGURATION,
    NO_PARAMETERS,
    PARAMETERS,
    UPDATER_STATE,
    Archive,
)
from keras_prep.dl4j.read.arrays import Array
from keras_prep.dl4j.training.state import dl4j_optimizer, state_size, stretches
from keras_prep.dl4j.write.archive import Format, Vector, values_of
from keras_prep.dl4j.write.structure import is_unchanged, structure_of


def remember(model: keras.Model, conversion: Conversion, archive: Archive) -> None:
    """Fill in the `Origin` of a model that has just been loaded."""
    origin, header, slots = origin_of(model), conversion.parameters.header, conversion.slots
    assert origin is not None
    format = Format()
    if header is not None:
        format = Format(header.dtype.str, header.allocation_mode, len(header.shape))
    dtype = np.dtype(format.dtype).newbyteorder("=")
    present = {layer.name for layer in model.layers}
    held = [slot.layer is not None and slot.layer.name in present for slot in slots]
    vector = archive.parameters()
    for index, slot in enumerate(slots):
        if not held[index] or slot.parameter.encoded or not _holds(slot.variable, dtype):
            vector.skip(slot.offset - vector.taken)
            origin.values[str(index)] = vector.take((slot.parameter.size,), "C", dtype)

    placed = {id(slot.variable) for slot in slots}
    entries, lost = archive.descriptive_entries()
    facts = {
        "entries": {name: base64.b64encode(data).decode() for name, data in entries.items()},
        "lost": lost,
        "had_state": UPDATER_STATE in archive,
        "kind": conversion.network.kind,
        "format": asdict(format),
        "structure": structure_of(model),
        "slots": [
            [asdict(slot.parameter), slot.layer.name if slot.layer and kept else None, slot.index]
            for slot, kept in zip(slots, held, strict=True)
        ],
        # A converter that computes its weights from the file's leaves no way back for them.
        "derived": [
            [layer.name, index, _digest(variable)]
            for layer in model.layers
            for index, variable in enumerate(layer.weights)
            if id(variable) not in placed
        ],
    }
    origin.text = json.dumps(facts)


def origin_of(model: keras.Model) -> Origin | None:
    inputs = (layer for layer in model.layers if isinstance(layer, DL4JInput))
    return next((layer.origin for layer in inputs), None)


class Original:
    """A loaded model, as the file that it came from."""

    def __init__(self, model: keras.Model, origin: Origin) -> None:
        self._model, self._values, self._facts = model, origin.values, json.loads(origin.text)
        self._layers = {layer.name: layer for layer in model.layers}
        self.kind: str = self._facts["kind"]
        self.format = Format(**self._facts["format"])

    def fits(self) -> bool:
        before, now = self._facts["structure"], structure_of(self._model)
        return before["layers"].keys() == now["layers"].keys() and is_unchanged(before, now)

    def entries(self) -> dict[str, bytes | Vector]:
        facts = self._facts
        for name, index, digest in facts["derived"]:
            if _digest(self._layers[name].weights[index]) != digest:
                raise ValueError(
                    f"The weights of {name!r} have changed, and there is no way back for them: its "
                    "converter did not pass the arrays from `node.take` to the layer as they were."
                )
        if facts["lost"]:
            warnings.warn(
                f"The entries {facts['lost']} of the original file were damaged or too large to "
                "keep. Copy them into the new file if the Java code reads them.",
                stacklevel=3,
            )
        stored = {name: base64.b64decode(text) for name, text in facts["entries"].items()}
        slots = [(_parameter(fields), name, index) for fields, name, index in facts["slots"]]
        count = sum(parameter.size for parameter, _, _ in slots)
        vector = b"" if NO_PARAMETERS in stored else Vector(count, self._pieces(slots))
        return {**stored, PARAMETERS: vector, **self._progress(stored[CONFIGURATION])}

    def _progress(self, configuration: bytes) -> dict[str, bytes | Vector]:
        """The entries that say how far training has come, if the model has DL4J's optimizer."""
        optimizer = dl4j_optimizer(self._model)
        if optimizer is None:
            return {}
        if optimizer.was_bypassed():
            warnings.warn(
                "The updater's state is left out: the model was wrapped, and its weights have "
                "changed since the last step of the optimizer that it was loaded with.",
                TrainingWarning,
                stacklevel=4,
            )
            return {}
        counted = configuration
        for key, variable in (("iteration", optimizer.iterations), ("epoch", optimizer.epochs)):
            # In the text, so that all else stays byte for byte what that release wrote.
            pattern = rb'("%bCount"\s*:\s*)(\d+)' % key.encode()
            count = int(values_of(variable))
            if count not in map(int, (match[2] for match in re.finditer(pattern, counted))):
                counted = re.sub(pattern, rb"\g<1>%d" % count, counted)
        entries: dict[str, bytes | Vector] = {CONFIGURATION: counted}
        trained = int(values_of(optimizer.iterations)) > 0
        # M2.1 cannot make this updater, so it would not open a file that has a state.
        trained &= all(rule.updater != "AdaBelief" for rule in optimizer.rules)
        if (size := state_size(optimizer)) and (self._facts["had_state"] or trained):
            pieces = (p.in_dl4j_order(values_of(v)) for p, v in stretches(optimizer))
            entries[UPDATER_STATE] = Vector(size, pieces)
        return entries

    def _pieces(self, slots: list[tuple[Parameter, str | None, int]]) -> Iterator[Array]:
        for number, (parameter, name, index) in enumerate(slots):
            stored = self._values.get(str(number))
            if name is not None:
                yield _piece(parameter, self._layers[name], index, stored)
            elif stored is not None:
                yield stored
            else:
                raise ValueError(
                    "This copy of the model lacks the parameters that a converter skipped. Copy a "
                    "model through a .keras file."
                )


def _piece(parameter: Parameter, layer: keras.Layer, index: int, stored: Array | None) -> Array:
    array = values_of(layer.weights[index])
    if parameter.dilation and np.count_nonzero(array) > np.count_nonzero(parameter.to_dl4j(array)):
        raise ValueError(
            f"Training has filled the gaps in the dilated kernel of {layer.name!r}, which the "
            "original network has no parameters for. Freeze that layer while you train."
        )
    if stored is None and not parameter.encoded:
        return parameter.in_dl4j_order(array)
    flat = parameter.to_dl4j(array)
    if stored is None:
        return parameter.encode(flat)
    as_loaded = parameter.decode(stored.astype(flat.dtype)) == flat  # such a value keeps its bits
    return np.where(as_loaded, stored, parameter.encode(flat))


def _holds(variable: Any, dtype: np.dtype[Any]) -> bool:
    return variable.dtype != "bfloat16" and np.can_cast(dtype, variable.dtype)


def _digest(variable: keras.Variable) -> str:
    return hashlib.sha256(values_of(variable).tobytes()).hexdigest()


def _parameter(fields: dict[str, Any]) -> Parameter:
    tuples: dict[str, Any] = {k: tuple(v) for k, v in fields.items() if isinstance(v, list)}
    return Parameter(**fields | tuples)
