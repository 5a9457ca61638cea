"""The few operations that every masked batch goes through, as fast as each backend allows.

`portable` defines them. A backend's module replaces those that it can do in fewer passes, or that
its exporters or its partitioner need in another form.
"""

import keras

from keras_prep.kernels.portable import (
    invert,
    known_right_padded,
    move_steps,
    rows_differ,
    select,
    take_steps,
)

if keras.backend.backend() == "tensorflow":
    from keras_prep.kernels.on_tensorflow import invert, move_steps, select
elif keras.backend.backend() == "jax":
    from keras_prep.kernels.on_jax import invert, move_steps, take_steps
elif keras.backend.backend() == "torch":
    from keras_prep.kernels.on_torch import (
        invert,
        known_right_padded,
        move_steps,
        rows_differ,
        select,
    )

__all__ = ["invert", "known_right_padded", "move_steps", "rows_differ", "select", "take_steps"]
