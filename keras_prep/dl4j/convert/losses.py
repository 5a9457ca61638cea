"""The loss of each output."""

from typing import Any

import keras

from keras_prep.dl4j.convert.activations import activation_config
from keras_prep.dl4j.convert.assemble import Output
from keras_prep.dl4j.convert.conversion import Conversion
from keras_prep.dl4j.convert.scaling import loss_scaling
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.layers.loss import CLIP_FIELDS, KINDS, DL4JLoss

_ALIASES = {
    "NegativeLogLikelihood": "MCXENT",
    # Up to 0.6, losses were the names of an enum.
    "NEGATIVELOGLIKELIHOOD": "MCXENT",
    "XENT": "BinaryXENT",
    "SQUARED_LOSS": "L2",
    "EXPLL": "Poisson",
}
_STOCK = {"MSE": keras.losses.MeanSquaredError, "MAE": keras.losses.MeanAbsoluteError}


def keras_loss(conversion: Conversion, output: Output) -> keras.Loss | None:
    """The loss of an output, or None with a note if it has none that carries over."""
    name, x = output.vertex.name, output.signal
    layer = list(output.vertex.config.walk())[-1]
    if layer.has("lossFn"):
        function = layer.child("lossFn")
    elif layer.has("customLossFunction") or "customLossFunction" not in layer.fields:
        conversion.note("an output has no loss", name)
        return None
    else:
        function = Config(layer.text("lossFunction"), {})

    kind = (function.library_kind or "").removeprefix("Loss")
    kind = _ALIASES.get(kind, kind)
    if kind not in KINDS:
        conversion.note(f"the loss {function.kind} is left out", name)
        return None
    softmax = activation_config(layer, "activationFn").kind.lower().endswith("softmax")
    if kind == "BinaryXENT" and softmax:
        kind = "MCXENT"

    arguments: dict[str, Any] = {} if output.scaling is None else loss_scaling(x, output.scaling)
    axis = x.channel_axis or 1
    if function.has("weights"):
        plain = isinstance(function.fields["weights"], list)
        holder, key = (function, "weights") if plain else (function.section("weights"), "data")
        arguments["weights"] = holder.numbers(key)
        if x.shape[axis] not in (None, len(arguments["weights"])):
            function.reject("weights", f"{x.shape[axis]} numbers")
    if kind in CLIP_FIELDS and function.has(key := CLIP_FIELDS[kind]):
        arguments["clip"] = function.number(key)
        if not 0 <= arguments["clip"] <= 0.5:
            function.reject(key, "a number from 0 to 0.5")
    # Keras's cross-entropies are no match: they give a confidently wrong example no gradient.
    if x.rank == 2 and not arguments and kind in _STOCK:
        return _STOCK[kind]()
    return DL4JLoss(kind, x.axes.index(axis), name=kind.lower(), **arguments)
