"""Running layers on the real steps of a batch alone.

`table` lays them end to end, for backends whose shapes may depend on the data. `on_jax` loops over
tiles of them.
"""

import keras

from keras_prep.kernels import takes_any_shape
from keras_prep.packing import table
from keras_prep.packing.table import Sliding

if keras.backend.backend() == "jax":
    from keras_prep.packing.on_jax import Tiles as Packing
    from keras_prep.packing.on_jax import accepts as can_pack
else:
    Packing, can_pack = table.Packing, takes_any_shape  # type: ignore[assignment, misc]

__all__ = ["Packing", "Sliding", "can_pack"]
