"""Load networks that Deeplearning4j saved, as Keras models, and save Keras models for it.

A file goes through three stages: `read` unpacks the archive, `describe` makes one description of
the network from any version's JSON, and `convert` builds the model. `layers` holds the Keras
classes that only loaded networks need, and `write` is the way back.
"""

from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import converter
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.convert.takes import InputLayout
from keras_prep.dl4j.decoder import load_decoder
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.errors import (
    MissingFactError,
    TrainingWarning,
    UnsupportedError,
    UnwritableError,
)
from keras_prep.dl4j.loader import load_model
from keras_prep.dl4j.report import ModelReport, inspect_model
from keras_prep.dl4j.saver import save_model

__all__ = [
    "Config",
    "InputLayout",
    "MissingFactError",
    "ModelReport",
    "Node",
    "Signal",
    "TrainingWarning",
    "UnsupportedError",
    "UnwritableError",
    "converter",
    "inspect_model",
    "load_decoder",
    "load_model",
    "save_model",
]
