"""Where a stock layer or operation behaves in its own way on one backend. The wrapper must too."""

import keras

_BACKEND = keras.backend.backend()

REPEATS_EDGES = (_BACKEND, keras.version()[:5]) == ("torch", "3.15.")
"""Whether "same" pooling fills uneven padding with the edge steps, and counts those in averages."""

REFLECTS_REPEATEDLY = _BACKEND == "jax"
"""Whether `ops.pad` can mirror more steps than a row has."""

STARTS_FROM_THE_STATE = _BACKEND == "jax"
"""Whether a looping RNN's output before its first unmasked step is its initial state, not zeros."""

UNROLLS_BACKWARDS = _BACKEND != "torch"
"""Whether an unrolled RNN that goes backwards takes a mask."""
