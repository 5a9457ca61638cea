"""The `MaskZero` wrapper."""

from typing import Any

import keras
from keras import ops, tree

from keras_prep import masks, sentinel
from keras_prep.invocation import attach_mask, detach_mask, precision, sublayers
from keras_prep.layers.base import shapes_of
from keras_prep.rules import Layout, Rule, register
from keras_prep.rules.output_mask import OutputMask
from keras_prep.rules.plan import Plan, find_sequences
from keras_prep.rules.planning import Planned
from keras_prep.rules.stepwise import require_padding_value
from keras_prep.rules.values import layouts_in
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor
from keras_prep.validation import check_data_format, check_rank, describe


@serializable
class MaskZero(keras.layers.Wrapper):
    """Makes a layer, or a whole model, give each row the result that it has without padding.

    For every row, the real steps of the output are what `layer` returns for that row's real steps
    alone, and so are states and gradients. Statistics over a batch use real steps only. A layer
    for which that cannot hold is refused at build. Recurrent layers also skip the padded steps.

    The counterpart of DL4J's `MaskZeroLayer`, except that state carries across a gap and the mask
    goes on to later layers, as in Keras.

    Args:
        layer: The layer or model. It is used as it is, weights included; the wrapper adds none.
        mask_value: A step is padding when all its values equal this, which may be NaN, or when the
            incoming mask says so. `None` uses the incoming mask alone.
        data_format: `"channels_last"` if time is axis 1, `"channels_first"` if it is the last axis
            of the sequences that go in and come out. `layer` always sees time on axis 1.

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
        An output with one step per input step keeps its positions and the mask. One whose length
        or direction changes is left-aligned under a mask of its own. Padded steps are zeros. A row
        that is empty, or too short for a window, gives zeros; an RNN's state stays the initial one.
        A softmax activation leaves 1e-30 in place of zero, which keeps cross-entropy finite.

    Example:

    >>> x = np.array([[[-1], [0], [-2], [0]]], "float32")
    >>> y = keras_prep.MaskZero(keras.layers.GlobalMaxPooling1D())(x)
    >>> keras.ops.convert_to_numpy(y).tolist()
    [[-1.0]]
    """

    def __init__(
        self,
        layer: keras.Layer,
        mask_value: float | None = 0.0,
        data_format: str = "channels_last",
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
        self.mask_value = sentinel.as_sentinel(describe(self), mask_value)
        self.data_format = check_data_format(self, data_format)
        if dtype is not None:
            self.dtype_policy = dtype
        if not self.trainable:
            layer.trainable = False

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

    @property
    def stateful(self) -> bool:
        return any(getattr(layer, "stateful", False) for layer in sublayers(self.layer))

    def reset_state(self) -> None:
        """Reset every stateful recurrent layer inside."""
        for layer in sublayers(self.layer):
            if isinstance(layer, keras.layers.RNN):
                layer.reset_state()

    reset_states = reset_state

    def build(self, input_shape: Any) -> None:
        specs = tree.map_shape_structure(keras.KerasTensor, input_shape)
        shapes = [spec.shape for spec in tree.flatten(specs)]
        if len(shapes) == 1:
            check_rank(self, shapes[0], 2, or_more=True)
        self._is_sequence = tuple(find_sequences(self.layer, specs))
        self._plan = self._plan_for(specs)

    def _plan_for(self, specs: Any, **kwargs: Any) -> Plan:
        self._check_count(specs)
        inner = [
            masks.time_second(keras.KerasTensor(spec.shape, spec.dtype), self.data_format)
            if is_sequence
            else spec
            for spec, is_sequence in zip(tree.flatten(specs), self._is_sequence, strict=True)
        ]
        inner_specs = tree.pack_sequence_as(specs, inner)
        return Plan(self.layer, inner_specs, list(self._is_sequence), self.mask_value, **kwargs)

    def _check_count(self, inputs: Any) -> None:
        if len(tree.flatten(inputs)) != len(self._is_sequence) or not any(self._is_sequence):
            raise ValueError(
                f"{describe(self)} expects {len(self._is_sequence)} inputs, at least one of them "
                f"a (batch, time, features) sequence. Received shapes {shapes_of(inputs)}"
            )

    def _incoming_masks(self, inputs: Any, mask: Any) -> list[Tensor]:
        """One checked mask, or None, for each input."""
        self._check_count(inputs)
        tensors = tree.flatten(inputs)
        if tree.is_nested(inputs) and tree.is_nested(mask):
            given = tree.flatten(mask)
        else:
            given = [mask] * len(tensors)
        found = []
        for x, mask, is_sequence in zip(tensors, given, self._is_sequence, strict=True):
            axis = masks.time_axis(self.data_format, len(x.shape))
            if is_sequence:
                sentinel.check_fits(describe(self), self.mask_value, x.dtype)
                if isinstance(x.shape[axis], int) and x.shape[axis] == 0:
                    raise ValueError(
                        f"{describe(self)} expects at least one step, which may be padding. "
                        f"Received shape {tuple(x.shape)}"
                    )
            found.append(masks.as_mask(self, mask, x.shape, axis) if is_sequence else None)
        return found

    def _layer_arguments(self, initial_state: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
        if initial_state is None:
            return kwargs
        if not self._plan.planned.rule.fits(None, initial_state=initial_state):
            raise ValueError(
                f"{describe(self)} was given a second argument, `initial_state`, which "
                f"{describe(self.layer)} does not take. Pass several inputs as one list."
            )
        if any(not keras.backend.is_float_dtype(x.dtype) for x in tree.flatten(initial_state)):
            raise ValueError(
                f"{describe(self)} expects floats for its second argument, `initial_state`. "
                "Pass a mask by keyword, as `mask=`."
            )
        return {**kwargs, "initial_state": initial_state}

    def call(
        self,
        inputs: Any,
        initial_state: Any = None,
        mask: Any = None,
        training: bool | None = None,
        inputs_mask: Any = None,  # Where Keras puts the mask when there is a second tensor.
        **kwargs: Any,
    ) -> Any:
        incoming = self._incoming_masks(inputs, inputs_mask if mask is None else mask)
        tensors, real = tree.flatten(inputs), list(incoming)
        for i, is_sequence in enumerate(self._is_sequence):
            if is_sequence:
                tensors[i] = masks.time_second(tensors[i], self.data_format)
                real[i] = sentinel.real_steps(tensors[i], self.mask_value, incoming[i])
            else:
                tensors[i] = detach_mask(tensors[i])

        plan, arguments = self._plan, self._layer_arguments(initial_state, kwargs)
        if kwargs:  # They may change what the layer returns.
            plan = self._plan_for(_symbolic(inputs), **_symbolic(arguments))
        results = plan(tree.pack_sequence_as(inputs, tensors), real, training=training, **arguments)
        outputs = [
            x if kept is None else attach_mask(masks.time_back(x, self.data_format), kept)
            for x, kept in results
        ]
        return tree.pack_sequence_as(plan.outputs, outputs)

    def compute_output_spec(
        self,
        inputs: Any,
        initial_state: Any = None,
        mask: Any = None,
        training: bool | None = None,
        inputs_mask: Any = None,
        **kwargs: Any,
    ) -> Any:
        self._incoming_masks(inputs, inputs_mask if mask is None else mask)
        return self._output_specs(inputs, **self._layer_arguments(initial_state, kwargs))

    def _output_specs(self, inputs: Any, **kwargs: Any) -> Any:
        plan = self._plan_for(inputs, **_symbolic(kwargs))

        def outer_spec(output: Layout) -> Tensor:
            spec = plan.output_spec(output)
            if output.timeline is not None:
                spec = masks.time_back(spec, self.data_format)
            return keras.KerasTensor(spec.shape, spec.dtype)

        return tree.map_structure(outer_spec, plan.outputs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not self.built:
            self.build(input_shape)
        specs = tree.map_shape_structure(keras.KerasTensor, input_shape)
        return shapes_of(self._output_specs(specs))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        if not self.built:
            self.build(shapes_of(inputs))
        incoming = self._incoming_masks(inputs, previous_mask)

        def mask_of(output: Layout) -> Tensor:
            timeline = output.timeline
            if timeline is None or not output.shows_mask:
                return None
            compute = OutputMask.of(
                timeline, self.mask_value, self.data_format, self._plan.shortest
            )
            return compute(tree.flatten(inputs)[timeline.source], incoming[timeline.source])

        return tree.map_structure(mask_of, self._plan.outputs)

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().get_config()
        # The layers inside store their own policies, which need not all be the same.
        del config["dtype"]
        if _is_saving_to_a_file():
            # Keras fails to mark a layer that two wrappers share, and then cannot load the file.
            config["layer"]["shared_object_id"] = id(self.layer)
        mask_value = sentinel.to_json(self.mask_value)
        return {**config, "mask_value": mask_value, "data_format": self.data_format}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "MaskZero":
        config = {**config, "mask_value": sentinel.from_json(config.get("mask_value", 0.0))}
        restored: MaskZero = super().from_config(config, custom_objects)
        return restored


_PROBE = keras.initializers.Zeros()


def _is_saving_to_a_file() -> bool:
    """Only then does Keras mark an object that it serialises twice."""
    _, again = (keras.saving.serialize_keras_object(_PROBE) for _ in range(2))
    return "shared_object_id" in again


def _symbolic(structure: Any) -> Any:
    def spec(x: Any) -> Any:
        if not ops.is_tensor(x):
            return x
        return keras.KerasTensor([s if isinstance(s, int) else None for s in x.shape], x.dtype)

    return tree.map_structure(spec, structure)


@register(MaskZero)
class _Nested(Rule):
    """A wrapper inside a wrapped model has nothing left to do."""

    needs_packing = False

    def plan(self, inputs: Any, **kwargs: Any) -> Any:
        self.require_time_second()
        self.output_spec(inputs, **kwargs)
        for x in layouts_in(inputs):
            if x.timeline and self.layer.mask_value is not None:
                require_padding_value(self, x, self.layer.mask_value)
        self.inner = [Planned(self.layer.layer, inputs, **kwargs)]
        return self.inner[0].outputs

    def run(self, inputs: Any, **kwargs: Any) -> Any:
        return self.inner[0](inputs, **kwargs)
