"""The layer that ends each output. DL4J trains a network only through one that has a loss."""

from typing import Any

import keras
from keras import losses, ops, tree

from keras_prep.dl4j.layers.loss import CLIPS, KINDS, DL4JLoss
from keras_prep.dl4j.write.activations import IDENTITY, SOFTMAX, named
from keras_prep.dl4j.write.builder import Builder
from keras_prep.dl4j.write.flow import Flow, Json, Refusal, java
from keras_prep.dl4j.write.layout import arrange
from keras_prep.dl4j.write.masking import check_may_read_padding
from keras_prep.internals.layers import is_stock
from keras_prep.internals.training import compile_arguments
from keras_prep.layers.base import product

# The key in `KINDS` of each stock loss, and how Keras reduces its terms over the features.
_STOCK = {
    losses.binary_crossentropy: ("BinaryXENT", ops.mean),
    losses.categorical_crossentropy: ("MCXENT", ops.sum),
    losses.cosine_similarity: ("CosineProximity", ops.sum),
    losses.hinge: ("Hinge", ops.mean),
    losses.kl_divergence: ("KLD", ops.sum),
    losses.mean_absolute_error: ("MAE", ops.mean),
    losses.mean_absolute_percentage_error: ("MAPE", ops.mean),
    losses.mean_squared_error: ("MSE", ops.mean),
    losses.mean_squared_logarithmic_error: ("MSLE", ops.mean),
    losses.poisson: ("Poisson", ops.mean),
    losses.sparse_categorical_crossentropy: ("SparseMCXENT", ops.sum),
    losses.squared_hinge: ("SquaredHinge", ops.mean),
}
_WEIGHTED = ("BinaryXENT", "L1", "L2", "MAE", "MAPE", "MCXENT", "MSE", "MSLE", "SparseMCXENT")
# By rank: the class, its format field, and the formats with the channels last and first.
_LAYERS = {
    2: ("LossLayer", None, (None, None)),
    3: ("RnnLossLayer", "rnnDataFormat", ("NWC", "NCW")),
    4: ("CnnLossLayer", "format", ("NHWC", "NCHW")),
    5: ("Cnn3DLossLayer", "dataFormat", ("NDHWC", "NCDHW")),
}


def losses_of(model: keras.Model, outputs: Any) -> list[tuple[Any, float]]:
    """The loss of each output, or None, and its weight."""
    count = len(tree.flatten(outputs))

    def for_each(given: Any) -> list[Any]:
        if isinstance(given, dict) and count > 1:
            keys = sorted(outputs) if isinstance(outputs, dict) else model.output_names
            return [given.get(key) for key in keys]
        values = tree.flatten(given)
        return list(values * count if len(values) == 1 else values)

    if not model.compiled:
        return [(None, 1)] * count
    weights = compile_arguments(model).get("loss_weights")
    pairs = zip(for_each(model.loss), for_each(weights), strict=True)
    return [(loss, 1 if weight is None else weight) for loss, weight in pairs]


def add_output(out: Builder, y: Flow, loss: Any, weight: float, compiled: bool) -> str:
    """End `y` in a loss layer that returns the Keras tensor as it is. Return the layer's name."""
    if not isinstance(y, Flow) or y.rank not in _LAYERS:
        raise Refusal("DL4J's outputs are arrays of numbers, with 2 to 5 axes")
    check_may_read_padding(out, y)
    x, activation = y.logits or (y, IDENTITY)
    first = y.rank > 2 and getattr(loss, "axis", None) == 1 and isinstance(loss, DL4JLoss)
    if first and activation == SOFTMAX:  # that one runs along the last axis
        x, activation = y, IDENTITY
    function = None if loss is None else _loss(out, y, loss, weight, 1 if first else -1)
    if function is None:
        kind = "BinaryXENT" if activation == named("Sigmoid") else "MSE"
        function = _json("MCXENT" if activation == SOFTMAX else kind)
        if compiled:
            out.note(f"{function['@class'].rpartition('.')[2]} replaces a loss that DL4J lacks")
    (name, field, formats), size = _LAYERS[y.rank], y.shape[1 if first else -1] or 0
    fields = {field: formats[first]} if field else {}
    config = java(
        f"layers.{name}", nin=size, nout=size, activationFn=activation, lossFn=function, **fields
    )
    return out.layer(config, arrange(x), role="output").vertex


def _loss(out: Builder, y: Flow, loss: Any, weight: float, axis: int) -> Json | None:
    loss = losses.get(loss)
    config = loss.get_config() if isinstance(loss, losses.Loss) else {}
    width, positions = y.shape[axis], y.shape[2:] if axis == 1 else y.shape[1:-1]
    factor: float | None = weight
    if isinstance(loss, DL4JLoss):
        if loss.scale is not None or loss.kind in ("FMeasure", "MixtureDensity"):
            return None
        kind = loss.kind
    else:
        wrapper = is_stock(type(loss)) and hasattr(loss, "fn")
        kind, reduce = _STOCK.get(loss.fn if wrapper else loss, ("", None))
        if config.get("from_logits"):  # DL4J scores the array that the network returns
            out.note("DL4J has no loss for logits, so end the model in a softmax or a sigmoid")
            return None
        if not kind or config.get("label_smoothing") or config.get("ignore_class") is not None:
            return None
        if config.get("axis", -1) % y.rank != y.rank - 1:
            return None
        # DL4J sums over steps and pixels, where Keras averages.
        sizes = [*positions, *([] if reduce is KINDS[kind][1] else [width])]
        factor = None if None in sizes else weight / product(*sizes)
    if y.rank > 3 and kind == "SparseMCXENT":
        return None
    if y.mask:
        out.note("the loss counts padded steps too, unless Java passes a label mask")
    if config.get("reduction", "sum_over_batch_size") not in ("sum_over_batch_size", "mean"):
        factor = None
    # DL4J holds the weights of a CnnLossLayer against axis 1, whatever its format.
    weighable = kind in _WEIGHTED and width is not None and (y.rank != 4 or axis == 1)
    if factor != 1 and (factor is None or not weighable):
        out.note(
            "the loss is summed over steps, pixels or features, so its size differs by a factor"
        )
        factor = 1
    function = _json(kind, config.get("clip"))
    if factor != 1 or config.get("weights"):
        data = [(factor or 0) * each for each in config.get("weights") or [1] * (width or 0)]
        function["weights"] = {"dataType": "FLOAT", "shape": [1, len(data)], "data": data}
    return function


def _json(kind: str, clip: float | None = None) -> Json:
    field, default = CLIPS.get(kind, (None, None))
    fields = {field: default if clip is None else clip} if field else {}
    return java(f"org.nd4j.linalg.lossfunctions.impl.Loss{kind}", **fields)
