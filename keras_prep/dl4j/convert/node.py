"""What a converter works with."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import keras

from keras_prep.dl4j.convert import activations, regularization
from keras_prep.dl4j.convert.conversion import Part, Slot
from keras_prep.dl4j.convert.registry import find_converter
from keras_prep.dl4j.convert.signal import Signal, axis_order
from keras_prep.dl4j.convert.weights import call_with_weights
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.parameters import Parameter, parameters_of
from keras_prep.dl4j.describe.quirks import Difference, Fault, Quirk
from keras_prep.dl4j.errors import MissingFactError
from keras_prep.dl4j.layers.activations import floored_softmax
from keras_prep.dl4j.layers.clear_steps import ClearSteps
from keras_prep.dl4j.layers.expect_shape import ExpectShape
from keras_prep.dl4j.layers.spare_weights import SpareWeights
from keras_prep.dl4j.layers.unfold_time import UnfoldTime
from keras_prep.dl4j.read.arrays import Array
from keras_prep.layers import RnnToFeedForward
from keras_prep.typing import Shape, Tensor
from keras_prep.validation import differ

_WITH_SAVED_LEAK = ("DenseLayer", "OutputLayer", "RnnOutputLayer", "LossLayer")


@dataclass(frozen=True)
class Node(Part):
    """One Java object of the network, and the means to convert it.

    Attributes:
        name: The name of its layer or vertex in DL4J.
        config: Its saved fields.
    """

    mask_forced: bool = False  # a wrapper has pushed the mask on a layer that would ignore it
    role: str | None = None  # the suffix for Keras layers that are given none

    def take(self, *shape: int, order: Literal["C", "F"] = "C") -> Array:
        """Take the next parameters from the file. DL4J stores most matrices in `"F"` order."""
        name = f"p{sum(slot.owner.name == self.name for slot in self.conversion.slots)}"
        return self.load(Parameter(name, name, shape, order))

    def skip(self, count: int) -> None:
        """Pass over parameters that the forward pass does not use."""
        self._add_slot(Parameter("skipped", "skipped", (count,), kind="plain"))
        self.conversion.parameters.skip(count)

    def parameters(self) -> dict[str, Array]:
        """Take all the parameters of one of DL4J's own classes, by their names in Keras."""
        described = parameters_of(self.config, self.conversion.release)
        return {parameter.key: self.load(parameter) for parameter in described}

    def load(self, parameter: Parameter) -> Array:
        """Take the next parameters from the file, laid out for Keras."""
        slot = self._add_slot(parameter)
        double = keras.config.dtype_policy().variable_dtype == "float64"
        dtype = "float64" if double else "float32"
        stored = self.conversion.parameters.take(parameter.shape, parameter.order, dtype)
        array = parameter.to_keras(parameter.decode(stored))
        self.conversion.unplaced.append((array, slot))
        return array

    def keep(self, x: Signal, weights: Mapping[str, Array]) -> Signal:
        """Put parameters that the forward pass does not use into the model, on the path of `x`."""
        layer = SpareWeights([(key, array.shape) for key, array in weights.items()])
        return self.apply(layer, x, "spare", list(weights.values()))

    def has(self, quirk: Difference) -> bool:
        """Whether the release that saved the network has a quirk."""
        return self.conversion.release.has(quirk)

    def refuse(self, fault: Fault) -> None:
        """Refuse the network if the release that saved it has a fault."""
        self.conversion.release.refuse(fault)

    def _add_slot(self, parameter: Parameter) -> Slot:
        named = replace(parameter, name=self.prefix + parameter.name)
        self.conversion.slots.append(Slot(self, named, self.conversion.parameters.taken))
        return self.conversion.slots[-1]

    def _place(self, layer: keras.Layer, weights: Sequence[Array]) -> None:
        places = {id(array): index for index, array in enumerate(weights)}
        unplaced = self.conversion.unplaced
        for array, slot in unplaced:
            if id(array) in places:
                slot.layer, slot.index = layer, places[id(array)]
        unplaced[:] = [(array, slot) for array, slot in unplaced if slot.layer is None]

    def apply(
        self,
        layer: keras.Layer,
        inputs: Signal | Sequence[Signal],
        role: str | None = None,
        weights: Sequence[Array] = (),
    ) -> Signal:
        """Add a new Keras layer, which leaves the axes of its (first) input in their order.

        `layer` is not yet built, and `weights` are all of its weights, in the order of
        `layer.weights`. `inputs` is a signal, or a list for a layer that takes one. `role` is a
        suffix for the layer's name: leave it out for the layer that should bear DL4J's name.
        """
        first = inputs if isinstance(inputs, Signal) else inputs[0]
        tensors = inputs.tensor if isinstance(inputs, Signal) else [x.tensor for x in inputs]
        tensor = self.call(layer, tensors, role, weights)
        if len(tensor.shape) != len(first.axes):
            return Signal.of(tensor)
        return replace(first, tensor=tensor)

    def call(
        self,
        layer: keras.Layer,
        tensors: Any,
        role: str | None = None,
        weights: Sequence[Array] = (),
    ) -> Tensor:
        """Like `apply`, on bare Keras tensors."""
        if any(each.name in self.conversion.unfit_masks for each in keras.tree.flatten(tensors)):
            self.refuse(Fault.UNSHRUNK_MASK)
        layer.name = self.conversion.names.claim(self.name, role or self.role)
        tensor = call_with_weights(layer, tensors, weights)
        if any(size is not None and size < 1 for size in tensor.shape):
            raise ValueError(f"Its input is too small: the output has shape {tensor.shape}.")
        self.conversion.layers[layer.name] = layer
        self._place(layer, weights)
        folded = self.conversion.time_in_batch
        if isinstance(layer, RnnToFeedForward) or (
            keras.tree.flatten(tensors)[0].name in folded and not isinstance(layer, UnfoldTime)
        ):
            folded.add(tensor.name)
        if self.cut_off and not self.frozen and isinstance(layer, keras.layers.BatchNormalization):
            self.note("batch normalization before a frozen layer uses its stored statistics")
        if self.frozen or self.cut_off:
            layer.trainable = False
        elif weights:
            self.conversion.trained[layer] = self
        return tensor

    def convert(self, config: Config, *inputs: Signal, **changes: Any) -> Signal:
        """Convert an object that this one wraps."""
        function = find_converter(config)
        if function is None:
            raise ValueError(f"{config.java_class!r} has no converter.")
        try:
            inspect.signature(function).bind(self, *inputs)
        except TypeError:
            raise ValueError(f"A {config.kind} cannot take {len(inputs)} inputs.") from None
        result = function(replace(self, config=config, **changes), *inputs)
        if not isinstance(result, Signal):
            raise ValueError(f"Its converter should return a Signal, not {type(result).__name__}.")
        return result

    def rows(self, x: Signal, size: int | None = None) -> Signal:
        """Check that DL4J sees a matrix with `size` columns, and put those last."""
        return self.expect(x, (size,)) if x.folded else self.channels_last(x, 2, 1, size)

    def channels_last(self, x: Signal, rank: int, axis: int, size: int | None = None) -> Signal:
        """Check that DL4J sees `rank` axes with `size` channels on `axis`, and put those last."""
        if x.rank != rank:
            raise ValueError(f"It takes an array of rank {rank}, but gets shape {x.shape}.")
        x = replace(self.arrange(x, axis_order(rank, axis)), channel_axis=axis)
        if size is not None and x.shape[axis] is None and rank == 2:
            raise MissingFactError(
                "The file does not determine the size of its input. Pass input_shape.",
                "input_shape",
            )
        return self.expect(x, tuple(size if i == axis else None for i in range(1, rank)))

    def expect(self, x: Signal, sizes: Shape) -> Signal:
        """Check the sizes after the batch axis of DL4J's array. `None` allows any size."""
        if x.rank != len(sizes) + 1 or any(map(differ, x.shape[1:], sizes)):
            raise ValueError(
                f"The sizes contradict each other: it takes shape {(None, *sizes)}, "
                f"but gets {x.shape}."
            )
        if all(wanted in (None, size) for wanted, size in zip(sizes, x.shape[1:], strict=True)):
            return x
        shape = (None, *sizes) if x.folded else [sizes[axis - 1] for axis in x.axes[1:]]
        return self.apply(ExpectShape(shape), x, "shape")

    def arrange(self, x: Signal, axes: Sequence[int] | None = None) -> Signal:
        """Put DL4J's axes in the given order, or in their own. Time is folded for real."""
        if x.folded:
            mask = x.mask if x.mask is None else self.call(RnnToFeedForward(), x.mask, "mask_fold")
            x = Signal.of(self.call(RnnToFeedForward(), x.tensor, "fold"), 1, mask)
            return self.arrange(x)
        axes = tuple(range(x.rank) if axes is None else axes)
        if axes == x.axes:
            return x
        dims = tuple(x.axes.index(axis) for axis in axes[1:])
        made, key = self.conversion.transposed, (x.tensor.name, dims)
        if key not in made:
            # Under mixed precision, token ids and mask values must get through unrounded.
            layer = keras.layers.Permute(dims, dtype=x.tensor.dtype)
            made[key] = self.call(layer, x.tensor, "permute")
        return replace(x, tensor=made[key], axes=axes)

    def clear_masked(self, x: Signal) -> Signal:
        """Write zeros at the masked steps or rows, if there is a mask. Time must be on axis 1."""
        if x.mask is None:
            return x
        if len(x.mask.shape) > len(x.axes):
            raise ValueError(f"A sequence's mask reaches it with an array of shape {x.shape}.")
        return replace(x, tensor=self.call(ClearSteps(), [x.tensor, x.mask], "masked"))

    def activation(self, key: str = "activationFn") -> Any:
        """The activation in a field, as an `activation=` argument for the tensor's last axis."""
        config = activations.activation_config(self.config, key)
        if config.kind.endswith("RReLU"):
            self.refuse(Fault.RRELU_IS_RELU)
        leaky = config.kind == "leakyrelu" and self.config.kind in _WITH_SAVED_LEAK
        if leaky and self.has(Quirk.SAVED_LEAK):
            config = Config(config.kind, {"alpha": self.settings.number("leakyreluAlpha", 0)})
        return activations.keras_activation(config)

    def scored_softmax(self) -> dict[str, Any]:
        """The arguments for the Keras layer of a softmax that a loss will read; else none."""
        scored = self.config.has("lossFn") or "customLossFunction" in self.config.fields
        if not (self.conversion.for_training and scored and self.activation() == "softmax"):
            return {}
        # Small probabilities, and the gradients of their logarithms, do not fit half precision.
        return {"activation": floored_softmax, "dtype": keras.config.dtype_policy().variable_dtype}

    def activate(
        self, x: Signal, key: str = "activationFn", *, main: bool = False, axis: int | None = None
    ) -> Signal:
        """Apply the activation in a field. With `main`, the new layer bears DL4J's name.

        As in DL4J, a softmax runs along the last axis of DL4J's array unless `axis` is given.
        """
        layer = self.activation(key)
        if layer == "linear" and not main:
            return x
        if layer == "softmax":
            if x.rank > 2 and axis is None:
                self.refuse(Fault.FLAT_SOFTMAX)
            position = -1 if x.folded else x.axes.index(axis or x.rank - 1)
            options = self.scored_softmax() if position in (-1, len(x.axes) - 1) else {}
            layer = (
                keras.layers.Activation(**options) if options else keras.layers.Softmax(position)
            )
        elif not isinstance(layer, keras.Layer):
            layer = keras.layers.Activation(layer)
        return self.apply(layer, x, None if main else "activation")

    def dropout(self, x: Signal, *, main: bool = False) -> Signal:
        """Apply the dropout that DL4J applies to this layer's input, if it has any."""
        if self.frozen:
            return x
        layer = regularization.dropout_layer(self, x)
        return x if layer is None else self.apply(layer, x, None if main else "dropout")

    def regularizer(self, *, bias: bool = False) -> keras.Regularizer | None:
        """The L1 and L2 penalty of this layer's weights, or of its bias."""
        return None if self.frozen else regularization.regularizer(self, bias)
