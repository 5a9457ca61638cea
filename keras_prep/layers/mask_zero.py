"""The `MaskZero` wrapper."""

import warnings
from collections.abc import Sequence
from typing import Any

import keras
from keras import tree

from keras_prep import sentinel
from keras_prep.analysis.subject import is_stateful
from keras_prep.internals.attachments import attach_mask, mask_of
from keras_prep.internals.layers import SetsItsOwnMasks, accepts, own_metrics, precision, sublayers
from keras_prep.internals.sharing import restore_shared, share_in_config
from keras_prep.kernels import compiles_by_default
from keras_prep.layers.base import shapes_of
from keras_prep.layers.output_mask import MaskOf
from keras_prep.serialization import serializable
from keras_prep.validation import check_data_format, describe
from keras_prep.wrapping.engine import Engine
from keras_prep.wrapping.options import checked_mask_value, checked_sequences


class ByLengthWarning(UserWarning):
    """A part of a wrapped model runs by length, which switches compilation off."""


@serializable
class MaskZero(SetsItsOwnMasks, keras.layers.Wrapper):
    """Makes a layer, or a whole model, give each row the result that it has without padding.

    With no padding, the wrapper is the stock layer. With padding, the real steps of each row's
    output are what `layer` returns for that row's real steps alone, and so are states and
    gradients. Statistics and penalties count real steps only. For a whole model that you will
    train or evaluate, use `keras_prep.wrap`, which looks after losses and metrics too.

    The counterpart of DL4J's `MaskZeroLayer`, except that state carries across a gap and the mask
    goes on to later layers, as in Keras.

    Args:
        layer: The layer or model. It is used as it is, weights included; the wrapper adds none.
        mask_value: `"auto"` follows the incoming Keras mask if there is one. Otherwise it looks for
            steps that hold only zeros, or the value of the model's own `Masking`. A number, which
            may be NaN, is looked for as well as the mask. `None` uses the incoming mask alone. A
            list or dict gives one of these for each input.
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last axis
            of the sequences that go in and come out.
        sequences: The groups of inputs that share their steps, by position or name, as in
            `[["padding_mask", "token_ids"]]`. The first of a group says where the padding is, and
            an input in no group is not a sequence. By default this is read from the model.

    Call arguments:
        inputs: A tensor, or the list or dict that a wrapped model takes. An attention layer
            attends to its one input, or takes `[query, value]`.
        initial_state: For a recurrent layer.
        mask: A (batch, time) mask. Defaults to the one attached to `inputs`.
        training: Passed on to `layer`, as are any other keyword arguments.

    Input shape:
        (batch, time, ...), (batch, ..., time), or (batch, time) for token ids.

    Output shape:
        That of `layer`.

    Masking:
        An output that has the input's length stands where the input's steps stood. Any other is at
        the front, under a mask of its own. Padded steps are zeros, or 1e-30 in a vector of
        probabilities, which keeps cross-entropy finite. A row that is too short for `layer` is
        lengthened with zeros. An empty row gives zeros; an RNN's state stays the initial one.

    Example:

    >>> x = np.array([[[-1], [0], [-2], [0]]], "float32")
    >>> y = keras_prep.MaskZero(keras.layers.GlobalMaxPooling1D())(x)
    >>> keras.ops.convert_to_numpy(y).tolist()
    [[-1.0]]
    """

    supports_jit: bool

    def __init__(
        self,
        layer: keras.Layer,
        mask_value: Any = "auto",
        data_format: str = "channels_last",
        sequences: Sequence[Sequence[int | str]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(layer, keras.Layer):
            raise ValueError(
                "MaskZero expects a Keras layer or model, as in `MaskZero(keras.layers.LSTM(8))`. "
                f"Received: layer={layer!r}"
            )
        if "go_backwards" in kwargs:
            raise ValueError(
                "MaskZero is not a recurrent layer itself, so it goes outside Bidirectional: "
                "`MaskZero(Bidirectional(LSTM(8)))`."
            )
        dtype = kwargs.pop("dtype", None)
        # Padding is found in the input as given: a cast could merge `mask_value` with real data.
        super().__init__(layer, dtype=precision(layer), **{**kwargs, "autocast": False})
        self.data_format = check_data_format(self, data_format)
        self.engine = Engine(
            layer,
            describe(self),
            checked_mask_value(describe(self), mask_value),
            data_format,
            checked_sequences(describe(self), sequences),
        )
        if dtype is not None:
            self.dtype_policy = dtype
        if not self.trainable:
            layer.trainable = False

    @property
    def mask_value(self) -> Any:
        return self.engine.mask_value

    @property
    def sequences(self) -> Any:
        return self.engine.sequences

    @property
    def by_length(self) -> list[str]:
        """The names of the layers and operations that run once for the rows of each length."""
        return list(dict.fromkeys(part.name for part in self.engine.by_length))

    @property
    def shortest_length(self) -> int | list[int]:
        """The length to which shorter rows are lengthened; a list for several sequences."""
        lengths = self.engine.shortest_lengths()
        return lengths[0] if len(lengths) == 1 else lengths

    @property
    def dtype_policy(self) -> keras.DTypePolicy:
        return super().dtype_policy

    @dtype_policy.setter
    def dtype_policy(self, value: Any) -> None:
        policy = keras.dtype_policies.get(value)
        inner = sublayers(self.layer)
        for layer in inner:
            if layer.weights and layer.variable_dtype != policy.variable_dtype:
                raise ValueError(
                    f"{describe(self)} was given the dtype policy {policy.name!r}, but "
                    f"{describe(layer)} already has {layer.variable_dtype} weights. Create that "
                    "layer with the policy instead."
                )
        for layer in [self, *inner]:
            keras.Layer.dtype_policy.fset(layer, policy)
        self.engine.forget()

    @property
    def metrics(self) -> list[keras.Metric]:
        # Those that an inner model got from `compile` would be reported in place of the outer's.
        return [
            m
            for part in sublayers(self.layer)
            if isinstance(part, keras.Model)
            for m in own_metrics(part)
        ]

    @property
    def stateful(self) -> bool:
        return is_stateful(self.layer)

    def reset_state(self) -> None:
        """Reset every stateful recurrent layer inside."""
        for layer in sublayers(self.layer):
            if isinstance(layer, keras.layers.RNN):
                layer.reset_state()

    reset_states = reset_state

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.engine.is_called = True
        outputs = super().__call__(*args, **kwargs)
        for y, shape in zip(tree.flatten(outputs), self.engine.mask_shapes, strict=False):
            if type(y) is keras.KerasTensor and shape is not None:
                attach_mask(y, MaskOf(shape)(y))
        return outputs

    def build(self, input_shape: Any) -> None:
        if not self.engine.is_called:  # A call knows more than the shapes.
            self.compute_output_spec(self.engine.specs_for(input_shape))

    def _for_the_engine(
        self,
        inputs: Any,
        initial_state: Any = None,
        mask: Any = None,
        training: bool | None = None,
        inputs_mask: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, Any, dict[str, Any], bool | None]:
        """Turn the arguments of `call` into those of `Engine.run`."""
        if initial_state is not None:
            self._check_initial_state(initial_state)
            kwargs["initial_state"] = initial_state
        return inputs, inputs_mask if mask is None else mask, kwargs, training

    def _check_initial_state(self, initial_state: Any) -> None:
        if not accepts(self.layer, "initial_state"):
            raise ValueError(
                f"{describe(self)} was given a second argument, `initial_state`, which "
                f"{describe(self.layer)} does not take. Pass several inputs as one list."
            )
        if any(not keras.backend.is_float_dtype(x.dtype) for x in tree.flatten(initial_state)):
            raise ValueError(
                f"{describe(self)} expects floats for its second argument, `initial_state`. "
                "Pass a mask by keyword, as `mask=`."
            )

    def call(
        self,
        inputs: Any,
        initial_state: Any = None,
        mask: Any = None,
        training: bool | None = None,
        inputs_mask: Any = None,  # Where Keras puts the mask when there is a second tensor.
        **kwargs: Any,
    ) -> Any:
        arguments = self._for_the_engine(
            inputs, initial_state, mask, training, inputs_mask, **kwargs
        )
        outputs = self.engine.run(*arguments)
        self._note_compilation()
        return outputs

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        specs = self.engine.output_specs(*self._for_the_engine(*args, **kwargs)[:3])
        self._note_compilation()
        return specs

    def _note_compilation(self) -> None:
        if not (self.supports_jit and self.engine.by_length):
            return
        self.supports_jit = False
        if compiles_by_default():
            parts = ", ".join(map(self._with_cause, self.engine.by_length))
            warnings.warn(
                f"{describe(self)} runs {parts} once for the rows of each length, as no faster way "
                "is known to be right. The results are exact, but the model will not be compiled. "
                "To keep it compiled, write those parts with other operations of `keras.ops` and "
                "without the number of steps, or register rules for them with `keras_prep.rules`.",
                ByLengthWarning,
                stacklevel=2,
            )

    def _with_cause(self, part: keras.Operation) -> str:
        names = self.engine.unruled_operations(part) if isinstance(part, keras.Layer) else ()
        return describe(part) + (f" (for its {' and '.join(names)})" if names else "")

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not self.built:
            self.build(input_shape)
        return shapes_of(self.compute_output_spec(self.engine.specs_for(input_shape)))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        with keras.StatelessScope():
            outputs = self(inputs, mask=previous_mask, training=False)
        return tree.map_structure(mask_of, outputs)

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().get_config()
        # The layers inside store their own policies, which need not all be the same.
        del config["dtype"]
        share_in_config(self.layer, config["layer"])
        mask_value = tree.map_structure(sentinel.to_json, self.mask_value)
        return {
            **config,
            "mask_value": mask_value,
            "data_format": self.data_format,
            "sequences": self.sequences,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "MaskZero":
        config = dict(config)
        layer = restore_shared(config.pop("layer"), custom_objects)
        mask_value = tree.map_structure(sentinel.from_json, config.pop("mask_value", sentinel.AUTO))
        return cls(layer, mask_value, **config)
