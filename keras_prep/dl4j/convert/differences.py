"""Where training will differ from DL4J's: settings that are left out, and faults of DL4J's."""

import keras

from keras_prep.dl4j.convert.conversion import Conversion, Part
from keras_prep.dl4j.convert.converters.recurrent import CELLS
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.regularization import penalties_of

# DL4J stores their bias first, and its updater takes it for their last parameter.
BIAS_MISPLACED = ("DepthwiseConvolution2D", "SeparableConvolution2D")


def note_differences(conversion: Conversion) -> None:
    _note_frozen(conversion)
    for node in conversion.trained.values():
        _note_settings(node)
        _note_faults(node)
    dropping = any(isinstance(each, keras.layers.Dropout) for each in conversion.layers.values())
    if dropping and conversion.trained and conversion.release.is_before("1.0.0-beta2", "dropout"):
        conversion.note("dropped values get no gradient, though this release gave them one")


def note_window_differences(conversion: Conversion, since_beta: bool) -> None:
    settings = conversion.network.settings
    if not since_beta and settings.size("tbpttBackLength") < settings.size("tbpttFwdLength"):
        conversion.note("gradients go back through a whole window, not tbpttBackLength steps")
    for node in conversion.trained.values():
        cell = node.config
        if isinstance(node, Node) and node.mask_forced:
            node.note("a wrapper's mask applies in each window, where DL4J leaves the wrapper out")
        if cell.kind == "SimpleRnn":  # before 1.0.0-beta7
            faulty = "rnnDataFormat" not in cell.fields
        else:  # before 0.9, and in 1.0.0-alpha
            faulty = not since_beta and ("idropout" in cell.fields or not cell.has("iupdater"))
        if faulty and cell.kind in CELLS:
            node.note("the state passes from window to window, which this release got wrong")


def _note_frozen(conversion: Conversion) -> None:
    after_training = {node.name for node in conversion.trained.values()}
    stopping = {each.name for each in conversion.network.vertices if each.stops_gradients}
    for vertex in conversion.network.vertices:
        if after_training.intersection(vertex.sources):
            after_training.add(vertex.name)
            if vertex.name in stopping:
                conversion.note(
                    "gradients pass a frozen layer that has a way round it", vertex.name
                )
    for slot in conversion.slots:
        node = slot.owner
        if (node.frozen or node.cut_off) and node.name not in stopping and penalties_of(slot):
            node.note("weights that get no gradient stay fixed, though DL4J's penalty shrinks them")


def _note_settings(node: Part) -> None:
    if node.config.has("weightNoise"):
        node.note("weight noise is left out")
    algorithm = node.settings.text("optimizationAlgo", "STOCHASTIC_GRADIENT_DESCENT")
    if algorithm != "STOCHASTIC_GRADIENT_DESCENT":
        node.conversion.note(f"gradient descent replaces {algorithm}")
    if not node.settings.flag("minimize", True):
        node.conversion.note("the loss is minimised, not maximised")


def _note_faults(node: Part) -> None:
    layer, conversion = node.config, node.conversion
    masked = isinstance(node, Node) and node.mask_forced
    if layer.kind == "GravesBidirectionalLSTM":
        masked = any(x.mask is not None for x in conversion.inputs.values())
    if masked and layer.kind.endswith("LSTM"):
        node.note("gradients stop at masked steps, though DL4J's LSTMs let some through")
    if layer.kind in BIAS_MISPLACED:
        slots = [slot for slot in conversion.slots if slot.owner.name == node.name]
        if any(penalties_of(slot) != penalties_of(slots[0]) for slot in slots):
            node.note("the bias gets its own penalty, which DL4J gives to the last weights")
    if layer.fields.get("updater") in ("ADAM", "ADADELTA") and "epsilon" not in layer.fields:
        node.note("Adam and AdaDelta have the formulas of DL4J 0.6, which corrected them")
