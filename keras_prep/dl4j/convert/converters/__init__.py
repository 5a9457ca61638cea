"""The converters of DL4J's own classes."""

from keras_prep.dl4j.convert.converters import (  # noqa: F401 - registers them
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
