"""The few operations that every masked batch goes through, as fast as each backend allows.

`portable` defines them. A backend's module replaces those that it can do in fewer passes, or that
its exporters or its partitioner need in another form.
"""

import keras

from keras_prep.kernels.portable import (
    as_size,
    attention,
    compiles_by_default,
    gather_rows,
    invert,
    is_differentiating,
    is_readable,
    known_right_padded,
    larger,
    move_steps,
    pool_rows,
    reshape,
    rows_differ,
    run_eagerly,
    scatter_rows,
    select,
    split_rows,
    take_steps,
    takes_any_shape,
    true_positions,
    uncompiled,
    with_width,
)

if keras.backend.backend() == "tensorflow":
    from keras_prep.kernels.on_tensorflow import (
        as_size,
        attention,
        compiles_by_default,
        gather_rows,
        invert,
        is_readable,
        move_steps,
        pool_rows,
        run_eagerly,
        scatter_rows,
        select,
        split_rows,
        takes_any_shape,
        true_positions,
    )
elif keras.backend.backend() == "jax":
    from keras_prep.kernels.on_jax import (
        attention,
        invert,
        is_readable,
        larger,
        move_steps,
        take_steps,
        with_width,
    )
elif keras.backend.backend() == "torch":
    from keras_prep.kernels.on_torch import (
        attention,
        gather_rows,
        invert,
        is_differentiating,
        is_readable,
        known_right_padded,
        move_steps,
        pool_rows,
        reshape,
        rows_differ,
        scatter_rows,
        select,
        split_rows,
        takes_any_shape,
        true_positions,
        uncompiled,
    )

__all__ = [
    "as_size",
    "attention",
    "compiles_by_default",
    "gather_rows",
    "invert",
    "is_differentiating",
    "is_readable",
    "known_right_padded",
    "larger",
    "move_steps",
    "pool_rows",
    "reshape",
    "rows_differ",
    "run_eagerly",
    "scatter_rows",
    "select",
    "split_rows",
    "take_steps",
    "takes_any_shape",
    "true_positions",
    "uncompiled",
    "with_width",
]
