"""Compiling a loaded model, and saying what did not carry over."""

import reprlib

import keras

from keras_prep.dl4j.convert.assemble import Assembly
from keras_prep.dl4j.convert.conversion import Conversion
from keras_prep.dl4j.convert.losses import keras_loss
from keras_prep.dl4j.convert.optimizers import keras_optimizer
from keras_prep.text import printable


def compile_model(model: keras.Model, assembly: Assembly) -> str | None:
    """Compile the model if an output has a loss. Return the text of a warning, if one is due."""
    conversion = assembly.conversion
    try:
        losses = [keras_loss(conversion, output) for output in assembly.outputs]
        _note_settings(conversion)
        if any(loss is not None for loss in losses):
            model.compile(keras_optimizer(conversion), losses if len(losses) > 1 else losses[0])
        else:
            conversion.note("the model is not compiled")
    except ValueError as error:
        advice = "Pass compile=False to load the network without its training settings."
        raise ValueError(f"{error} {advice}") from error
    lines = [
        f"\n  {printable(text)}" + (f": {reprlib.repr(layers)[1:-1]}" if layers else "")
        for text, layers in conversion.notes.items()
    ]
    return "Training will differ from DL4J's:" + "".join(lines) if lines else None


def _note_settings(conversion: Conversion) -> None:
    if conversion.network.settings.text("backpropType", "Standard") != "Standard":
        conversion.note("backpropagation through time is not truncated")
    after_training = {node.name for node in conversion.trained}
    for vertex in conversion.network.vertices:
        if after_training.intersection(vertex.sources):
            after_training.add(vertex.name)
            if vertex.stops_gradients:
                conversion.note(
                    "gradients pass a frozen layer that has a way round it", vertex.name
                )
    for node in conversion.trained:
        for key, what in (("constraints", "constraints are"), ("weightNoise", "weight noise is")):
            if node.config.fields.get(key):
                node.note(f"{what} left out")
        algorithm = node.settings.text("optimizationAlgo", "STOCHASTIC_GRADIENT_DESCENT")
        if algorithm != "STOCHASTIC_GRADIENT_DESCENT":
            conversion.note(f"gradient descent replaces {algorithm}")
        if node.settings.integer("numIterations", 1) != 1:
            conversion.note("each batch is used for one step, not several")
        if not node.settings.flag("miniBatch", True):
            conversion.note("gradients are averaged over the batch, not summed")
        if not node.settings.flag("minimize", True):
            conversion.note("the loss is minimised, not maximised")
