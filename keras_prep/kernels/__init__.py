"""The few operations that every masked batch goes through, as fast as each backend allows.

`portable` defines them. A backend's module replaces those that it can do in fewer passes.
"""

import keras

from keras_prep.kernels.portable import copy_rows, invert, known_right_padded, rows_differ

if keras.backend.backend() == "tensorflow":
    from keras_prep.kernels.on_tensorflow import copy_rows, invert
elif keras.backend.backend() == "jax":
    from keras_prep.kernels.on_jax import copy_rows
elif keras.backend.backend() == "torch":
    from keras_prep.kernels.on_torch import copy_rows, invert, known_right_padded, rows_differ

__all__ = ["copy_rows", "invert", "known_right_padded", "rows_differ"]
