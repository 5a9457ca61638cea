"""Exports a model, and runs the result as a server would: with no Keras and no keras_prep."""

import numpy as np
from keras import tree


def _saved_model(model, folder, **options):
    import tensorflow as tf

    model.export(folder / "model", verbose=False, **options)
    restored = tf.saved_model.load(folder / "model")
    return lambda inputs: [y.numpy() for y in tree.flatten(restored.serve(inputs))]


def _onnx(model, folder, **options):
    import onnxruntime

    path = str(folder / "model.onnx")
    model.export(path, format="onnx", verbose=False, **options)
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, tree.flatten(inputs), strict=True)))


def _litert(model, folder, **options):
    from ai_edge_litert.interpreter import Interpreter

    path = str(folder / "model.tflite")
    model.export(path, format="litert", verbose=False, **options)
    runner = Interpreter(path).get_signature_runner()

    def run(inputs):
        names = [x.name for x in model.inputs]
        outputs = runner(**dict(zip(names, tree.flatten(inputs), strict=True)))
        return [np.array(outputs[f"output_{i}"]) for i in range(len(outputs))]

    return run


EXPORTERS = {"saved_model": _saved_model, "onnx": _onnx, "litert": _litert}
