"""The converters of DL4J's own classes. Importing a module registers those in it."""

from keras_prep.dl4j.convert.converters import (
    attention,
    capsules,
    convolution,
    dense,
    detection,
    normalization,
    pooling,
    preprocessors,
    recurrent,
    resizing,
    vertices,
    wrappers,
)

__all__ = [
    "attention",
    "capsules",
    "convolution",
    "dense",
    "detection",
    "normalization",
    "pooling",
    "preprocessors",
    "recurrent",
    "resizing",
    "vertices",
    "wrappers",
]
