"""Joining an activation or a loss with the layer before it, as a DL4J user would write them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from keras_prep.dl4j.write.activations import SOFTMAX
from keras_prep.dl4j.write.builder import Vertex
from keras_prep.dl4j.write.flow import java, kind_of

MAX_IDENTITY_SIZE = 4096

_CONVOLUTIONS = ("Convolution", "Depthwise", "Separable", "Deconvolution2D")
_FOLD, _UNFOLD = "RnnToFeedForwardPreProcessor", "FeedForwardToRnnPreProcessor"


def fuse(vertices: dict[str, Vertex], outputs: Sequence[str]) -> list[str]:
    """Fuse the vertices in place, and return the new names of the outputs."""
    readers = Counter(source for vertex in vertices.values() for source in vertex.sources)
    moved: dict[str, str] = {}
    for name, vertex in list(vertices.items()):
        source = vertex.sources[0]
        vertex.sources = tuple(moved.get(each, each) for each in vertex.sources)
        before = vertices.get(source)
        if before and vertex.helper and readers[source] == 1 and _absorbs(before, vertex):
            moved[name] = source
            del vertices[name]
        elif _cannot_train(vertex) and 0 < (size := vertex.config["nout"]) <= MAX_IDENTITY_SIZE:
            # An identity kernel, which does not learn, makes it the class that can.
            still = java("org.nd4j.linalg.learning.config.Sgd", learningRate=0.0)
            vertex.config |= java("layers.RnnOutputLayer", hasBias=True, iupdater=still)
            vertex.weights = {"kernel": np.eye(size, dtype="float32"), "bias": np.zeros(size)}
    return [moved.get(name, name) for name in outputs]


def _cannot_train(vertex: Vertex) -> bool:
    """DL4J's `RnnLossLayer` throws as it scores a sequence whose features come last."""
    return kind_of(vertex.config) == "RnnLossLayer" and vertex.config["rnnDataFormat"] == "NWC"


def _absorbs(before: Vertex, vertex: Vertex) -> bool:
    """Let `before` do the work of `vertex` too, if it can."""
    kind, dense = kind_of(vertex.config), kind_of(before.config) == "DenseLayer"
    if "activationFn" in before.config:
        return False
    steps = list(map(kind_of, vertex.preprocessors))
    if kind == "ActivationLayer" and not steps:
        convolution = kind_of(before.config).startswith(_CONVOLUTIONS)
        if not dense and (not convolution or vertex.config["activationFn"] == SOFTMAX):
            return False
        before.config = vertex.config | before.config
    elif not dense or before.frozen:
        return False
    elif kind == "LossLayer" and not steps:
        before.config = vertex.config | before.config | java("layers.OutputLayer")
    elif (
        _cannot_train(vertex)
        and "bias" in before.weights
        and steps == [_UNFOLD, "PermutePreprocessor"]
    ):
        before.config = vertex.config | before.config | java("layers.RnnOutputLayer")
        if before.preprocessors and kind_of(before.preprocessors[-1]) == _FOLD:
            before.preprocessors = before.preprocessors[:-1] + vertex.preprocessors[1:]
        else:
            before.preprocessors += vertex.preprocessors
    else:
        return False
    return True
