"""Writes DL4J files, for the cases that real DL4J cannot or no longer does."""

import io
import json
import struct
import zipfile

import numpy as np

TYPE_NAMES = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}


def java_text(text):
    return struct.pack(">H", len(text)) + text.encode()


def nd4j_bytes(array, mode="MIXED_DATA_TYPES", order="C"):
    """What `Nd4j.write` makes of an array."""
    array = np.array(array, order=order)
    count, index, index_name = (">i", ">i4", "INT") if mode == "JAVACPP" else (">q", ">i8", "LONG")
    strides = [stride // array.itemsize for stride in array.strides]
    info = np.array([array.ndim, *array.shape, *strides, 0, 1, 99], index)
    data = array.ravel(order).astype(array.dtype.newbyteorder(">"))
    return b"".join(
        java_text(mode) + struct.pack(count, values.size) + java_text(name) + values.tobytes()
        for values, name in ((info, index_name), (data, TYPE_NAMES[array.dtype.name]))
    )


def zipped(entries, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    file.seek(0)
    return file


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(path, edit):
    """A copy of a file, after `edit` has changed its parsed configuration in place."""
    entries = entries_of(path)
    configuration = json.loads(entries["configuration.json"])
    edit(configuration)
    return zipped({**entries, "configuration.json": json.dumps(configuration)})


def model_file(configuration, *parameters, mode="MIXED_DATA_TYPES", **entries):
    """A model file whose parameters are the given arrays, each flattened in C order."""
    flat = np.concatenate([np.ravel(each) for each in parameters or [[]]]).astype("float32")
    stored = {"coefficients.bin": nd4j_bytes(flat[None], mode)}
    if not parameters:
        stored = {"coefficients.bin": b"", "noParams.marker": b""}
    others = {f"{name}.bin": content for name, content in entries.items()}
    return zipped({"configuration.json": json.dumps(configuration), **stored, **others})


def java(kind, **fields):
    return {"@class": f"org.deeplearning4j.nn.conf.{kind}", **fields}


def layer(kind, activation="Identity", **fields):
    function = {"@class": f"org.nd4j.linalg.activations.impl.Activation{activation}"}
    return java(kind, activationFn=function, **fields)


def stack(*layers, preprocessors=None, **fields):
    """The configuration of a MultiLayerNetwork."""
    confs = [{"layer": each} for each in layers]
    return {"confs": confs, "inputPreProcessors": preprocessors or {}, **fields}


def graph(inputs, outputs, **vertices):
    """The configuration of a ComputationGraph. Each vertex is `(object, *sources)`."""
    objects = {
        name: java("LayerVertex", layerConf={"layer": each}) if "activationFn" in each else each
        for name, (each, *_) in vertices.items()
    }
    return {
        "networkInputs": inputs,
        "networkOutputs": outputs,
        "vertices": objects,
        "vertexInputs": {name: sources for name, (_, *sources) in vertices.items()},
    }
