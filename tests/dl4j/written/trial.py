"""A Keras model with random weights and data, for real DL4J to run."""

import hashlib
import json
import re
import warnings
from dataclasses import dataclass
from functools import cached_property

import keras
import numpy as np

from keras_prep import dl4j
from keras_prep.dl4j.describe.network import parse_network
from keras_prep.dl4j.describe.parameters import parameters_of
from keras_prep.dl4j.read.archive import open_archive
from keras_prep.internals.layers import sublayers
from tests.support import to_numpy

TOLERANCE = 1e-5
BATCH, OPEN_SIZES, VOCABULARY = 4, (7, 9, 8), 11


@dataclass
class Trial:
    """`padding` is what padded steps hold. With `same_step`, one training step must match too."""

    model: keras.Model
    padding: float | None = None
    same_step: bool = False
    gaps: bool = False
    seed: int = 0

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        for weight in self.model.weights:
            fan_in = np.prod(weight.shape[:-1])
            values = rng.uniform(-1, 1, weight.shape) * min(0.7, 1.5 / np.sqrt(fan_in))
            weight.assign((values + ("variance" in weight.name)).astype(weight.dtype))
        self.inputs = [self._data(rng, each) for each in self.model.inputs]

    def _data(self, rng, spec):
        sizes = [size or OPEN_SIZES[axis] for axis, size in enumerate(spec.shape[1:])]
        ids = "int" in spec.dtype
        shape = (BATCH, *sizes)
        x = rng.integers(1, VOCABULARY, shape) if ids else rng.normal(size=shape)
        if self.padding is not None and (ids or x.ndim == 3) and sizes[0] > 3:
            x[1, -rng.integers(1, sizes[0]) :] = x[2, : rng.integers(1, sizes[0])] = self.padding
            x[3, [0, -2, -1]] = self.padding
            if self.gaps:
                x[0, 1:3] = self.padding
        return x.astype(spec.dtype)

    @property
    def x(self):
        sequential = isinstance(self.model, keras.Sequential)
        return keras.tree.pack_sequence_as(0 if sequential else self.model.input, self.inputs)

    def predict(self):
        if keras.backend.backend() == "tensorflow" and any(map(needs_xla, sublayers(self.model))):
            self.model.jit_compile = True
            return keras.tree.flatten(self.model.predict_on_batch(self.x))
        if keras.backend.backend() == "jax":  # which would compile each eager operation
            return keras.tree.flatten(self.model.predict_on_batch(self.x))
        with warnings.catch_warnings(action="ignore"):  # some models drop a mask on purpose
            return keras.tree.flatten(to_numpy(self.model(self.x, training=False)))

    @cached_property
    def outputs(self):
        return self.predict()

    @cached_property
    def labels(self):
        rng = np.random.default_rng(self.seed)
        if "sparse" in str(getattr(self.model, "loss", "")).lower():
            return [
                np.float32(rng.integers(0, y.shape[-1], (*y.shape[:-1], 1))) for y in self.outputs
            ]
        shares = [rng.uniform(0.1, 0.9, y.shape) for y in self.outputs]
        return [np.float32(y / y.sum(-1, keepdims=True) if y.shape[-1] > 1 else y) for y in shares]

    def save(self, path):
        with warnings.catch_warnings(action="ignore"):
            return dl4j.save_model(self.model, path)

    def train(self):
        """The outputs after one training step in Keras."""
        self.model.run_eagerly = keras.backend.backend() != "jax"
        labels = self.labels if len(self.labels) > 1 else self.labels[0]
        with warnings.catch_warnings(action="ignore"):
            self.model.train_on_batch(self.x, labels)
        return self.predict()


def needs_xla(layer):
    """Without oneDNN, which is off on some CPUs, TensorFlow's own kernel fails or is wrong here."""
    if "Transpose" in type(layer).__name__:
        return max(layer.dilation_rate) > 1
    window = getattr(layer, "kernel_size", None) or getattr(layer, "pool_size", ())
    is_same_in_3d = len(window) == 3 and getattr(layer, "padding", None) == "same"
    return is_same_in_3d and any(np.greater(layer.strides, window))


def error(ours, theirs):
    """The largest difference, as a share of the largest output if that is above 1."""
    assert [np.shape(y) for y in ours] == [np.shape(y) for y in theirs]
    pairs = zip(ours, theirs, strict=True)
    return float(
        np.max([np.abs(a - np.array(b)).max() / max(1, np.abs(a).max()) for a, b in pairs])
    )


def digest(path):
    """A fingerprint of a written file, whatever names and order Keras gave to parallel layers."""

    def fingerprint(*parts):
        text = re.sub(r'"(layerName|maskArrayInputName)": "(\\.|[^"])*"', "", json.dumps(parts))
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    with open_archive(path) as archive:
        network, vector = parse_network(archive.configuration()), archive.parameters()
        found = {name: index for index, name in enumerate(network.inputs)}
        for vertex in network.vertices:
            count = sum(parameter.size for parameter in parameters_of(vertex.config))
            values = vector.take((count,), "C", "float32").tolist() if count else []
            parts = [vertex.settings.fields, *(part.fields for part in vertex.parts())]
            sources = [found[name] for name in vertex.sources]
            found[vertex.name] = fingerprint(parts, vertex.frozen, values, sources)
        vector.expect_end()
    settings = {k: v for k, v in network.settings.fields.items() if not isinstance(v, list | dict)}
    return fingerprint(network.kind, settings, [found[name] for name in network.outputs])
