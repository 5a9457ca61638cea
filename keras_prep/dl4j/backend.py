"""All that a loaded network does differently on one backend."""

from typing import Any

import keras

ABS_SLOPE_AT_ZERO = 1.0 if keras.backend.backend() == "jax" else 0.0

if keras.backend.backend() == "torch":
    from keras_prep.dl4j.on_torch import quickest_form as quickest_form
    from keras_prep.dl4j.on_torch import speed_up as speed_up
else:  # The others compile a model, and spend no time in Python.

    def quickest_form(activation: Any) -> Any:
        return activation

    def speed_up(model: keras.Model) -> None:
        pass
