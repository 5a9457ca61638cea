"""Finding out how a model can be run, by running it on small made-up batches."""

from keras_prep.analysis.search import analyse
from keras_prep.analysis.subject import Input, Subject

__all__ = ["Input", "Subject", "analyse"]
