"""`save_model`."""

import json
import os
import reprlib
import warnings

import keras
from keras import tree

from keras_prep.dl4j.errors import TrainingWarning, Unwritable, UnwritableError
from keras_prep.dl4j.read.archive import CONFIGURATION, PARAMETERS
from keras_prep.dl4j.write.archive import Format, Vector, write_archive
from keras_prep.dl4j.write.builder import Builder, Scope
from keras_prep.dl4j.write.configuration import Network
from keras_prep.dl4j.write.flow import Flow, Refusal
from keras_prep.dl4j.write.losses import add_output, losses_of
from keras_prep.dl4j.write.origin import Original, origin_of
from keras_prep.dl4j.write.training import updating
from keras_prep.dl4j.write.walk import Walk, has_graph

_FOR_WRAPPED = (
    "To write the loaded network in its original form, with what it has learnt through `wrap`, "
    "save the model that you wrapped, which is `model.masked.layer`."
)


def save_model(model: keras.Model, path: str | os.PathLike[str]) -> str:
    """Write a Keras model as a file that DL4J's `ModelSerializer` opens. It needs no Java.

    A model from `load_model` goes back under its original configuration, with its new weights and
    updater state, unless its structure has changed. Any other Sequential or Functional model
    becomes a network for DL4J 1.0.0-M2.1 that takes and returns the same arrays. Training settings
    that do not carry over are named in one `TrainingWarning`.

    Args:
        model: The model.
        path: The file to write. If writing fails, an existing file stays as it was.

    Returns:
        The network's class in Java: `"MultiLayerNetwork"` or `"ComputationGraph"`.

    Raises:
        UnwritableError: DL4J cannot compute some layers the same way. It lists them all.
        ValueError: The model is not built, or has no graph. The error above is a subclass.
        OSError: The file cannot be written.
    """
    if not isinstance(model, keras.Model) or not isinstance(path, str | os.PathLike):
        raise ValueError(
            "save_model takes a Keras model and then a path. "
            f"Received: a {type(model).__name__} and a {type(path).__name__}"
        )
    if os.fspath(path).endswith(".keras"):
        raise ValueError(f"{path} would pass for a Keras file. Let the name end in .zip.")
    origin = origin_of(model) if has_graph(model) else None
    if origin is not None and (original := Original(model, origin)).fits():
        write_archive(path, original.entries(), original.format)
        return original.kind

    # Wrapped, a loaded network computes something else on padding than its configuration says.
    inner = getattr(getattr(model, "masked", None), "layer", None)
    advice = _FOR_WRAPPED if isinstance(inner, keras.Model) and origin_of(inner) else ""
    out = Builder()
    network = _translate(out, model, advice and f"{advice}\n")
    as_stack = isinstance(model, keras.Sequential) and network.is_stack
    kind = "MultiLayerNetwork" if as_stack else "ComputationGraph"
    double = any(variable.dtype == "float64" for variable in model.weights)
    settings = updating(out, getattr(model, "optimizer", None))
    configuration = network.configuration(as_stack, settings, "DOUBLE" if double else "FLOAT")
    if origin is not None or advice:
        warnings.warn(
            "The model's structure has changed since it was loaded, so it is written as a new "
            f"{kind} that takes and returns the arrays of the Keras model. {advice}".rstrip(),
            stacklevel=2,
        )
    if names := list(dict.fromkeys(out.gap_sensitive)):
        warnings.warn(
            "In Java, pass the padded arrays and no mask. DL4J then gives the same results for "
            "padding at the start or the end of a sequence with at least one real step. Padding "
            f"between real steps changes those of {reprlib.repr(names)[1:-1]}.",
            stacklevel=2,
        )
    if out.notes:
        warnings.warn(f"Training will differ in DL4J:{out.notes}", TrainingWarning, 2)
    # ASCII, because Java reads the text in its platform's encoding.
    text = json.dumps(configuration, indent=2, ensure_ascii=True, allow_nan=False, default=float)
    entries: dict[str, bytes | Vector] = {
        CONFIGURATION: text.encode(),
        PARAMETERS: network.parameters(),
    }
    write_archive(path, entries, Format(">f8" if double else ">f4"))
    return kind


def _translate(out: Builder, model: keras.Model, advice: str) -> Network:
    if not has_graph(model):
        reason = "its `call` is Python code. Build it as a Sequential or Functional model"
        raise UnwritableError([Unwritable(model.name, type(model).__name__, reason)])
    if not hasattr(model, "inputs"):
        raise ValueError("The model is not built. Start it with keras.Input, or call it once.")
    for x in model.inputs:
        unnamed = x.name.startswith("keras_tensor")
        name = f"input_{len(out.inputs)}" if unnamed else x.name
        out.inputs[name] = Flow.plain(name, (None, *x.shape[1:]))
    structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    inputs = tree.pack_sequence_as(structure, list(out.inputs.values()))
    walk = Walk(out)
    outputs = walk.call(model, inputs)
    flows, names = tree.flatten(outputs), []
    owners = getattr(model, "output_names", None) or [model.layers[-1].name] * len(flows)
    for y, owner, (loss, weight) in zip(flows, owners, losses_of(model, outputs), strict=True):
        out.scope = Scope(owner)
        try:
            names.append(add_output(out, y, loss, weight, model.compiled))
        except Refusal as refusal:
            walk.refused.append(Unwritable(owner, "output", str(refusal)))
    if walk.refused:
        raise UnwritableError(list(dict.fromkeys(walk.refused)), advice)
    out.scope = Scope()
    return Network(list(out.inputs), out.vertices, names)
