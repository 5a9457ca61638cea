"""One function for each kind of Keras layer that DL4J can express."""

from keras_prep.dl4j.write.exporters import (  # noqa: F401 - registers them
    convolution,
    merging,
    operations,
    preprocessors,
    recurrent,
    reshaping,
    stepwise,
)
