"""The names that docstring examples may use."""

import keras
import numpy as np
import pytest

import keras_prep


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(keras=keras, np=np, keras_prep=keras_prep)
