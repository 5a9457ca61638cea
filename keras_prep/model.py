"""`wrap`, and the models that it returns."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops, tree

from keras_prep.analysis.reading import takes_time_last
from keras_prep.analysis.subject import Input, declared_inputs, is_stateful
from keras_prep.internals.callers import is_inferring_shapes
from keras_prep.internals.layers import is_stock
from keras_prep.internals.training import (
    CarriesToMetrics,
    adapt_scoring,
    compile_arguments,
    lending_scoring,
    loss_tracker,
    unshared,
)
from keras_prep.layers import MaskZero
from keras_prep.padded.signals import RefusalError
from keras_prep.running.outputs import Extent, extent_of, set_extent
from keras_prep.scoring.alignment import for_building
from keras_prep.scoring.losses import RealStepsLoss
from keras_prep.scoring.means import TotalLoss
from keras_prep.scoring.metrics import RealStepsUpdate
from keras_prep.scoring.own_loss import OwnLoss
from keras_prep.serialization import serializable
from keras_prep.validation import check_padded, describe

_STEPS = ("train_step", "test_step", "predict_step")
_CARRIED = "prediction with its extents"


class _Wrapped(CarriesToMetrics):
    """What the two kinds of wrapped model share.

    Attributes:
        masked: The `MaskZero` layer around the original model, which is its `layer`.
    """

    masked: MaskZero

    @property
    def by_length(self) -> list[str]:
        """The names of the layers and operations that run once for the rows of each length."""
        return self.masked.by_length

    @property
    def shortest_length(self) -> int | list[int]:
        """The length to which shorter rows are lengthened; a list for several sequences."""
        return self.masked.shortest_length

    def output_mask(self, x: Any) -> Any:
        """The real steps of each output for the batch `x`: a (batch, time) array, or None."""
        with keras.StatelessScope():
            outputs = self(tree.map_structure(ops.convert_to_tensor, x), training=False)

        def mask(y: Any) -> Any:
            extent = extent_of(y)
            return (
                None if extent is None or extent.mask is None else ops.convert_to_numpy(extent.mask)
            )

        return tree.map_structure(mask, outputs)

    def output_lengths(self, x: Any) -> Any:
        """How many real steps each row of each output has, as `keras.ops.ctc_decode` asks."""
        return tree.map_structure(
            lambda mask: mask if mask is None else mask.sum(1), self.output_mask(x)
        )

    def reset_state(self) -> None:
        """Reset every stateful recurrent layer inside."""
        self.masked.reset_state()

    @property
    def jit_compile(self) -> bool:
        # A model with no `Input` shows what runs by length only after it has been compiled.
        return bool(keras.Model.jit_compile.fget(self) and self.masked.supports_jit)

    @jit_compile.setter
    def jit_compile(self, value: bool) -> None:
        keras.Model.jit_compile.fset(self, value)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        old = getattr(self, "optimizer", None)
        if old is not None and old.built and not old.use_ema:
            # As at the end of `fit`, so that one whose state outlives it knows where it stopped.
            old.finalize_variable_values(self.trainable_weights)  # type: ignore[attr-defined]
        keras.Model.compile(self, *args, **kwargs)
        adapt_scoring(self, for_building, TotalLoss(), RealStepsLoss, RealStepsUpdate)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:  # type: ignore[attr-defined]
            self.optimizer.build(self.trainable_variables)  # type: ignore[attr-defined]

    @functools.cached_property
    def _own_loss(self) -> OwnLoss:
        return OwnLoss(self, self._original_loss)

    def _is_overridden(self, method: str) -> bool:
        return not is_stock(getattr(type(self.masked.layer), method))

    def _original_loss(self, *args: Any, training: bool) -> Any:
        compute = self.masked.layer.compute_loss
        takes_training = "training" in inspect.signature(compute).parameters
        return compute(*args, training=training) if takes_training else compute(*args)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        y_pred = self._with_extents(y_pred)
        is_overridden = self._is_overridden("compute_loss")
        if not is_overridden:
            loss = keras.Model.compute_loss(self, x, y, y_pred, sample_weight, training)
        else:
            loss = self._own_loss(x, y, y_pred, sample_weight, training)
        if total := loss_tracker(self):
            first = next(y for y in tree.flatten([y_pred, x]) if y is not None)
            total.add_batch(loss, first, is_stock=not is_overridden)
        return loss

    def pack_prediction(self, y_pred: Any) -> Any:
        return {
            _CARRIED: y_pred,
            "real": [getattr(extent_of(y), "real", None) for y in tree.flatten(y_pred)],
        }

    def _with_extents(self, y_pred: Any) -> Any:
        """The prediction, if Keras has made new tensors of it, with extents of the same kind."""
        real = None
        if isinstance(y_pred, dict) and _CARRIED in y_pred:
            y_pred, real = y_pred[_CARRIED], y_pred["real"]
        for i, (y, last) in enumerate(
            zip(tree.flatten(y_pred), self.masked.engine.time_axes, strict=False)
        ):
            if real is not None:
                set_extent(y, Extent(real[i], last, None))
            elif y is not None and extent_of(y) is None and is_inferring_shapes():
                shape = [n if axis in (0, *last) else 1 for axis, n in enumerate(ops.shape(y))]
                set_extent(y, Extent(ops.ones(shape, "bool"), last, None))
        return y_pred

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        y_pred = self._with_extents(y_pred)
        if not self._is_overridden("compute_metrics"):
            return keras.Model.compute_metrics(self, x, y, y_pred, sample_weight)
        with lending_scoring(self, self.masked.layer):
            logs = self.masked.layer.compute_metrics(x, y, y_pred, sample_weight)
        return {**self.get_metrics_result(), **logs}  # type: ignore[attr-defined]

    def make_train_function(self, force: bool = False) -> Any:
        _require_stock_steps(self.masked.layer)
        return keras.Model.make_train_function(self, force)

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(validation := kwargs.get("validation_data"), list | tuple):
            check_padded(self, validation[0])
        return keras.Model.fit(self, check_padded(self, x), check_padded(self, y), *args, **kwargs)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return keras.Model.evaluate(
            self, check_padded(self, x), check_padded(self, y), *args, **kwargs
        )

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return keras.Model.predict(self, check_padded(self, x), *args, **kwargs)

    def train_on_batch(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return keras.Model.train_on_batch(self, check_padded(self, x), *args, **kwargs)

    def test_on_batch(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        return keras.Model.test_on_batch(self, check_padded(self, x), *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        return keras.Model.predict_on_batch(self, check_padded(self, x))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*(check_padded(self, x) for x in args), **kwargs)  # type: ignore[misc]

    def get_config(self) -> dict[str, Any]:
        return {"masked": keras.saving.serialize_keras_object(self.masked), "name": self.name}  # type: ignore[attr-defined]

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        masked = keras.saving.deserialize_keras_object(config["masked"], custom_objects)
        return cls.around(masked, config["name"])

    @classmethod
    def around(cls, masked: MaskZero, name: str) -> Any:
        return cls(masked, name)  # type: ignore[call-arg]


@serializable
class WrappedModel(_Wrapped, keras.Model):
    """What `wrap` returns for a model that has no `Input`."""

    def __init__(self, masked: MaskZero, name: str | None = None) -> None:
        super().__init__(name=name, dtype=masked.dtype_policy, autocast=False)
        self.masked = masked

    def build(self, input_shape: Any) -> None:
        """The first call builds the rest. With this method, a file records that there was one."""

    def call(
        self, inputs: Any, mask: Any = None, training: bool | None = None, **kwargs: Any
    ) -> Any:
        return self.masked(inputs, mask=mask, training=training, **kwargs)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None  # The outputs have theirs.


@serializable
class WrappedFunctional(_Wrapped, keras.Model):
    """What `wrap` returns for a Sequential or Functional model."""

    # `clone_model` keeps the class only if it has the arguments of a Functional model.
    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs, outputs, name=name, **kwargs)
        parts = [part for part in self.layers if not isinstance(part, keras.layers.InputLayer)]
        if len(parts) != 1 or not isinstance(parts[0], MaskZero):
            raise ValueError(
                f"A clone of the wrapped model {name!r} must keep its one MaskZero layer, but has "
                f"{list(map(describe, parts))}. Clone `model.masked.layer`, and wrap the clone."
            )
        self.masked, model = parts[0], parts[0].layer
        self.output_names = list(getattr(model, "output_names", None) or vars(self)["output_names"])

    @classmethod
    def around(cls, masked: MaskZero, name: str) -> Any:
        model = masked.layer
        declared = model.input if isinstance(model, keras.Function) else model.inputs[0]
        inputs = tree.map_structure(lambda x: _outer_input(masked, x), declared)
        return cls(inputs, masked(inputs), name)


def _outer_input(masked: MaskZero, x: keras.KerasTensor) -> keras.KerasTensor:
    shape = tuple(x.shape)
    if (
        masked.data_format == "channels_first"
        and len(shape) > 2
        and not takes_time_last(
            masked.layer, masked.data_format, Input(x.name, (None,) * len(shape), x.dtype, shape)
        )
    ):
        shape = (shape[0], *shape[2:], shape[1])
    return keras.Input(batch_shape=shape, dtype=x.dtype, name=x.name)


def wrap(
    model: keras.Model,
    mask_value: Any = "auto",
    data_format: str = "channels_last",
    sequences: Sequence[Sequence[int | str]] | None = None,
) -> keras.Model:
    """Make a whole model exact under padding, in its outputs, losses and metrics.

    The result has the model's inputs, outputs and names, shares its weights, and is compiled as
    the model was. With no padding it is that model. With padding, each row gets what the model
    gives for its real steps alone, and losses and metrics count real steps only.

    Besides all that a `keras.Model` has, the result has `output_mask(x)`, `output_lengths(x)`,
    `shortest_length`, `by_length` (the layers that run once for each length), and `masked` (the
    `MaskZero` layer inside).

    Args:
        model: A Sequential, Functional or subclassed model. An overridden `compute_loss` is
            kept, and counts real steps only. An overridden `train_step` is refused.
        mask_value: What marks padding, as for `MaskZero`.
        data_format: `"channels_first"` if the data has time on its last axis.
        sequences: The groups of inputs that share their steps, as for `MaskZero`.

    Example:

    >>> model = keras.Sequential([keras.Input((None, 1)), keras.layers.GlobalAveragePooling1D()])
    >>> x = np.array([[[1], [2], [0], [0]]], "float32")
    >>> model.predict_on_batch(x).tolist(), keras_prep.wrap(model).predict_on_batch(x).tolist()
    ([[0.75]], [[1.5]])
    """
    if not isinstance(model, keras.Model):
        raise ValueError(
            f"`wrap` expects a keras.Model; for a layer, use `MaskZero`. Received: model={model!r}"
        )
    original: Any = model
    model = original.masked.layer if isinstance(original, _Wrapped) else original
    if not type(model).__module__.startswith("keras_prep."):  # A loaded network may only predict.
        _require_stock_steps(model)
    masked = MaskZero(model, mask_value, data_format, sequences, name=f"{model.name}_masked")
    kind = (
        WrappedFunctional
        if declared_inputs(model) and not _was_built_by_a_call(model)
        else WrappedModel
    )
    wrapped = kind.around(masked, model.name)
    if original.compiled:
        _compile_like(wrapped, original)
    return wrapped


def _require_stock_steps(model: keras.Model) -> None:
    for step in _STEPS:
        if not is_stock(getattr(type(model), step)):
            raise RefusalError(
                f"`wrap` cannot keep padding out of the custom `{step}` of {describe(model)}, "
                "which calls the model itself. Move its loss into `compute_loss`, or wrap the "
                "networks that the step calls. Load a DL4J network with `compile=False`."
            )


def _was_built_by_a_call(model: keras.Model) -> bool:
    """Whether a Sequential model took its `Input` from a batch, whose size and length it kept."""
    return (
        isinstance(model, keras.Sequential)
        and model.inputs[0].shape[0] is not None
        and not is_stateful(model)
    )


def _compile_like(wrapped: keras.Model, model: keras.Model) -> None:
    arguments = compile_arguments(model)
    for name in ("optimizer", "metrics", "weighted_metrics"):
        arguments[name] = tree.map_structure(unshared, arguments[name])
    if arguments["jit_compile"] and not wrapped.masked.supports_jit:
        arguments["jit_compile"] = False
    wrapped.compile(**arguments)
    if model.optimizer is not None and model.optimizer.built:  # Training goes on where it stopped.
        wrapped.optimizer.build(wrapped.trainable_variables)
        old, new = model.optimizer.variables, wrapped.optimizer.variables
        if [v.shape for v in old] == [v.shape for v in new]:
            for source, target in zip(old, new, strict=True):
                target.assign(ops.copy(source.value))
