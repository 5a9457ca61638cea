"""The loss of each output."""

from typing import Any

import keras

from keras_prep.dl4j.convert.activations import activation_config
from keras_prep.dl4j.convert.assemble import Output
from keras_prep.dl4j.convert.conversion import Conversion
from keras_prep.dl4j.convert.scaling import loss_scaling
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.layers.loss import CLIPS, KINDS, DL4JLoss
from keras_prep.dl4j.layers.yolo_loss import YoloLoss

_ALIASES = {
    "NegativeLogLikelihood": "MCXENT",
    # Up to 0.6, losses were the names of an enum.
    "NEGATIVELOGLIKELIHOOD": "MCXENT",
    "XENT": "BinaryXENT",
    "SQUARED_LOSS": "L2",
    "EXPLL": "Poisson",
}


def keras_loss(conversion: Conversion, output: Output) -> keras.Loss | None:
    """The loss of an output, or None with a note if it has none that carries over."""
    name, x = output.vertex.name, output.signal
    layer = list(output.vertex.config.walk())[-1]
    if layer.library_kind == "Yolo2OutputLayer":
        return _yolo_loss(conversion, output, layer)
    if layer.has("lossFn"):
        function = layer.child("lossFn")
    elif layer.has("customLossFunction") or "customLossFunction" not in layer.fields:
        conversion.note("an output has no loss", name)
        return None
    else:
        function = Config(layer.text("lossFunction"), {})

    arguments = _arguments(function, x.shape[x.channel_axis or 1])
    if arguments is None:
        conversion.note(f"the loss {function.kind} is left out", name)
        return None
    softmax = activation_config(layer, "activationFn").kind.lower().endswith("softmax")
    if arguments["kind"] == "BinaryXENT" and softmax:
        arguments = {"kind": "MCXENT", "weights": arguments.get("weights")}
    if output.scaling is not None:
        arguments |= loss_scaling(x, output.scaling)
    axis = x.axes.index(x.channel_axis or 1)
    return DL4JLoss(axis=axis, name=arguments["kind"].lower(), **arguments)


def _arguments(function: Config, width: int | None) -> dict[str, Any] | None:
    """The arguments of the `DL4JLoss` for `width` outputs, or None for an unknown class."""
    kind = (function.library_kind or "").removeprefix("Loss")
    kind = _ALIASES.get(kind, kind)
    if kind not in KINDS:
        return None
    arguments: dict[str, Any] = {"kind": kind}
    if function.has("weights"):
        plain = isinstance(function.fields["weights"], list)
        holder, key = (function, "weights") if plain else (function.section("weights"), "data")
        arguments["weights"] = holder.numbers(key)
        if width not in (None, len(arguments["weights"])):
            function.reject("weights", f"{width} numbers")
    if kind in CLIPS and function.has(key := CLIPS[kind][0]):
        arguments["clip"] = function.number(key)
        if not 0 <= arguments["clip"] <= 0.5:
            function.reject(key, "a number from 0 to 0.5")
    if kind == "FMeasure":
        arguments["beta"] = function.number("beta", 1)
    if kind == "MixtureDensity":
        arguments["mixtures"] = function.size("mixtures")
        if width not in (None, arguments["mixtures"] * (function.size("labelWidth") + 2)):
            function.reject("mixtures", f"{width} outputs divided by labelWidth + 2")
    return arguments


def _yolo_loss(conversion: Conversion, output: Output, layer: Config) -> keras.Loss | None:
    x, parts = output.signal, []
    for key in ("lossPositionScale", "lossClassPredictions"):
        arguments = _arguments(layer.child(key), None)
        if arguments is None:
            conversion.note(f"the loss {layer.child(key).kind} is left out", output.vertex.name)
            return None
        parts.append(arguments)
    weights = layer.number("lambdaCoord"), layer.number("lambdaNoObj")
    return YoloLoss(*weights, parts[0], parts[1], x.axes.index(x.channel_axis or 1), name="yolo")
