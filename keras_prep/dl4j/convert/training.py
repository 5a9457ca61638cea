"""Compiling a loaded model."""

from typing import Any

import keras

from keras_prep.dl4j.convert.assemble import Assembly
from keras_prep.dl4j.convert.differences import note_differences, note_window_differences
from keras_prep.dl4j.convert.losses import keras_loss
from keras_prep.dl4j.convert.optimizers import keras_optimizer, resume
from keras_prep.dl4j.convert.signal import time_position
from keras_prep.dl4j.errors import MissingFactError
from keras_prep.dl4j.layers.class_centres import ClassCentres
from keras_prep.dl4j.read.archive import JAVA_UPDATER, Archive
from keras_prep.dl4j.training.model import DL4JModel
from keras_prep.dl4j.training.summing_model import SummingModel
from keras_prep.dl4j.training.windows import Windows


def compile_model(model: keras.Model, assembly: Assembly, archive: Archive) -> keras.Model:
    """The model, compiled if an output has a loss. What will differ goes into the notes."""
    conversion = assembly.conversion
    try:
        losses = [keras_loss(conversion, output) for output in assembly.outputs]
        note_differences(conversion)
        if any(loss is not None for loss in losses):
            model = _compiled(model, assembly, archive, losses if len(losses) > 1 else losses[0])
        else:
            conversion.note("the model is not compiled")
    except MissingFactError:
        raise
    except ValueError as error:
        advice = "Pass compile=False to load the network without its training settings."
        raise ValueError(f"{error} {advice}") from error
    return model


def _compiled(model: keras.Model, assembly: Assembly, archive: Archive, loss: Any) -> keras.Model:
    conversion = assembly.conversion
    optimizer = keras_optimizer(conversion, model)
    windows = _windows(model, assembly)
    moved = {rule.layer for rule in optimizer.rules if rule.is_moving_statistic}
    options = {
        "windows": windows and windows._asdict(),
        "centres": _centres(assembly),
        "statistics": {
            owner.name: layer.name
            for layer, owner in conversion.trained.items()
            if owner.name in moved
        },
    }
    counts = (node.settings.size("numIterations", 1) for node in conversion.trained.values())
    repeats = next(counts, 1)
    if any(options.values()) or repeats > 1 or optimizer.counts_epochs:
        model = DL4JModel(model.input, model.output, name=model.name, repeats=repeats, **options)
    elif optimizer.summed:
        model = SummingModel(model.input, model.output, name=model.name)
    model.compile(optimizer, loss)
    model.optimizer.build(model.trainable_variables)
    resume(conversion, optimizer, archive.updater_state())
    if JAVA_UPDATER in archive:
        conversion.note("the updater's state is left out, as it is a serialised Java object")
    return model


def _windows(model: keras.Model, assembly: Assembly) -> Windows | None:
    conversion = assembly.conversion
    settings = conversion.network.settings
    if settings.text("backpropType", "Standard") == "Standard":
        return None
    data = [time_position(x) for x in assembly.given]
    masks = [1] * (len(model.inputs) - len(data))
    outputs = [time_position(output.signal) for output in assembly.outputs]
    if outputs != [None] * len(outputs) and data == [None]:
        data = [1] if len(model.inputs[0].shape) == 2 else data  # token ids
    both_ways = {"Bidirectional", "GravesBidirectionalLSTM"} & conversion.network.kinds
    if both_ways or not any(data) or not any(outputs):
        conversion.note("backpropagation through time is not truncated")
        return None
    length = settings.size("tbpttFwdLength")
    # Layers state their class from 1.0.0-beta on.
    restarted = any(part.java_class != part.kind for part in conversion.network.parts())
    note_window_differences(conversion, restarted)
    return Windows(length, data + masks, outputs, restarted)


def _centres(assembly: Assembly) -> dict[str, int]:
    """For each layer of class centres that trains, the index of its output."""
    outputs = {output.vertex.name: index for index, output in enumerate(assembly.outputs)}
    found = {}
    for layer, owner in assembly.conversion.trained.items():
        if isinstance(layer, ClassCentres):
            if owner.name in outputs and len(layer.input.shape) == 2:
                found[layer.name] = outputs[owner.name]
            else:
                owner.note("the centre loss is left out")
    return found
