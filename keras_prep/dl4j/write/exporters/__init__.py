"""One function for each kind of Keras layer that DL4J can express."""

from keras_prep.dl4j.write.exporters import (
    convolution,
    merging,
    preprocessors,
    recurrent,
    reshaping,
    stepwise,
)

__all__ = ["convolution", "merging", "preprocessors", "recurrent", "reshaping", "stepwise"]
