"""What real DL4J recorded (see `oracle/README.md`), and the Keras counterpart of each class."""

import dataclasses
import functools
import json
from pathlib import Path

import keras
import numpy as np
from keras import layers, ops

import keras_prep as kp
from tests.support import BACKEND, ReadMask, gradients, to_numpy, with_mask

DIRECTORY = Path(__file__).parent / "oracle" / "recordings" / "layers"


@dataclasses.dataclass(frozen=True)
class Recording:
    java_class: str
    name: str
    args: dict
    batch: int
    inputs: list
    masks: list
    errors: dict
    output_mask: np.ndarray | None
    output: np.ndarray | None
    output_gradient: np.ndarray | None
    input_gradients: list | None = None
    weights: dict | None = None

    @property
    def data_format(self):
        is_last = self.args.get("format") in ("NWC", "NHWC", "NDHWC")
        return "channels_last" if is_last else "channels_first"

    def in_keras_layout(self):
        """An NCW recording with its sequences transposed, for a class that DL4J has only in NCW."""

        def swap(array):
            return array.swapaxes(1, 2) if array is not None and array.ndim == 3 else array

        arrays = ("inputs", "output", "output_gradient", "input_gradients")
        swapped = {name: keras.tree.map_structure(swap, getattr(self, name)) for name in arrays}
        args = self.args | {"format": "NWC"}
        return dataclasses.replace(self, name=f"{self.name}-transposed", args=args, **swapped)


def _array(entry):
    if entry.keys() != {"shape", "data"}:
        return entry
    return np.array(entry["data"], "float32").reshape(entry["shape"])


RECORDINGS = [
    Recording(path.stem, **json.loads(line, object_hook=_array))
    for path in sorted(DIRECTORY.glob("*.jsonl"))
    for line in path.read_text().splitlines()
]


def recording(java_class, name):
    (found,) = (r for r in RECORDINGS if (r.java_class, r.name) == (java_class, name))
    return found


def keras_mask(mask):
    """DL4J keeps a mask of rows as (rows, 1) or (rows, 1, 1, 1), and in floats."""
    if mask is None:
        return None
    return (mask.ravel() if mask.size == len(mask) else mask).astype(bool)


def rnn(r, prefix="", **options):
    """The recorded LSTM or SimpleRnn, and its weights in Keras's order."""
    weights = [r.weights[prefix + "W"], r.weights[prefix + "RW"], r.weights[prefix + "b"].ravel()]
    units = len(weights[1])
    if r.args["underlying"] == "SimpleRnn":
        return layers.SimpleRNN(units, return_sequences=True, **options), weights
    blocks = [np.split(weight, 4, axis=-1) for weight in weights]
    weights = [np.concatenate([each[i] for i in (3, 1, 0, 2)], axis=-1) for each in blocks]
    return layers.LSTM(units, return_sequences=True, **options), weights


def _masked(r, layer, weights, mask_value=None):
    wrapper = kp.MaskZero(layer, mask_value, r.data_format)
    wrapper.build(r.inputs[0].shape)
    wrapper.set_weights(weights)
    return wrapper


def _bidirectional(r):
    (layer, forward), (_, backward) = rnn(r, "f"), rnn(r, "b")
    mode = {"CONCAT": "concat", "ADD": "sum", "MUL": "mul", "AVERAGE": "ave"}[r.args["mode"]]
    return _masked(r, layers.Bidirectional(layer, merge_mode=mode), forward + backward)


def _dense(r, **options):
    dense = layers.Dense(r.weights["W"].shape[1], "tanh", **options)
    dense.build((None, len(r.weights["W"])))
    dense.set_weights([r.weights["W"], r.weights["b"].ravel()])
    return dense


def _time_distributed(r):
    dense = _dense(r)
    return _masked(r, layers.TimeDistributed(dense), dense.get_weights())


def _chain(*steps):
    return lambda x: functools.reduce(lambda y, step: step(y), steps, x)


def _sizes(r):
    return r.args["inputHeight"], r.args["inputWidth"], r.args["numChannels"]


def _image_shape(r):
    *space, channels = _sizes(r)
    space = [r.args["inputDepth"], *space] if "inputDepth" in r.args else space
    return (channels, *space) if r.data_format == "channels_first" else (*space, channels)


def _unfold(r, layer):
    """Call the layer with an unmasked reference, so that the mask must come from the rows."""
    return lambda x: layer([x, ops.zeros((r.batch, len(r.inputs[0]) // r.batch))])


def _repeat_vector(r):
    repeat = layers.RepeatVector(r.args["n"])
    return repeat if r.data_format == "channels_last" else _chain(repeat, layers.Permute((2, 1)))


def _permute(r):
    return layers.Permute(r.args["permutationIndices"])


_ELEMENT_WISE = {
    "Add": layers.Add,
    "Subtract": layers.Subtract,
    "Product": layers.Multiply,
    "Average": layers.Average,
    "Max": layers.Maximum,
}

# Counterparts from keras_prep, which write zeros at padded steps.
OURS = {
    "KerasFlattenRnnPreprocessor": lambda r: kp.FlattenRnn(
        r.args["depth"], r.args["tsLength"], r.data_format
    ),
    "ReverseTimeSeriesVertex": lambda r: kp.ReverseTimeSeries(r.args["useMask"], r.data_format),
    "MaskZeroLayer": lambda r: _masked(r, *rnn(r), r.args["maskingValue"]),
    "LastTimeStep": lambda r: _chain(_masked(r, *rnn(r)), kp.LastTimeStep(r.data_format)),
    "Bidirectional": _bidirectional,
    "TimeDistributed": _time_distributed,
    "LastTimeStepVertex": lambda r: kp.LastTimeStep(r.data_format),
    "DuplicateToTimeSeriesVertex": lambda r: kp.DuplicateToTimeSeries(r.data_format),
    "MaskLayer": lambda r: kp.ApplyMask(r.data_format),
    "RnnToFeedForwardPreProcessor": lambda r: kp.RnnToFeedForward(r.data_format),
    "PreprocessorVertex": lambda r: kp.RnnToFeedForward(r.data_format),
    "FeedForwardToRnnPreProcessor": lambda r: _unfold(r, kp.FeedForwardToRnn(r.data_format)),
    "RnnToCnnPreProcessor": lambda r: kp.RnnToCnn(*_sizes(r), r.data_format, "channels_first"),
    "CnnToRnnPreProcessor": lambda r: _unfold(
        r, kp.CnnToRnn(*_sizes(r), r.data_format, "channels_first")
    ),
    "SubsetVertex": lambda r: kp.Subset(r.args["from"], r.args["to"], r.data_format),
    "StackVertex": lambda r: kp.Stack(r.data_format),
    "UnstackVertex": lambda r: kp.Unstack(r.args["from"], r.args["stackSize"], r.data_format),
    "L2NormalizeVertex": lambda r: kp.L2Normalize(
        r.args["dimension"], r.args["eps"], r.data_format
    ),
    "L2Vertex": lambda r: kp.L2Distance(r.args["eps"], r.data_format),
}

STOCK = {
    "CnnToFeedForwardPreProcessor": lambda r: layers.Flatten("channels_last"),
    "Cnn3DToFeedForwardPreProcessor": lambda r: layers.Flatten("channels_last"),
    "TensorFlowCnnToFeedForwardPreProcessor": lambda r: layers.Flatten("channels_first"),
    "FeedForwardToCnnPreProcessor": lambda r: layers.Reshape(_image_shape(r)),
    "FeedForwardToCnn3DPreProcessor": lambda r: layers.Reshape(_image_shape(r)),
    "ComposableInputPreProcessor": lambda r: _chain(
        kp.RnnToFeedForward(r.data_format), layers.Reshape((2, 1, 2))
    ),
    "PermutePreprocessor": _permute,
    "ReshapePreprocessor": lambda r: layers.Reshape(r.args["targetShape"]),
    "ReshapeVertex": lambda r: layers.Reshape(r.args["newShape"][1:]),
    "MergeVertex": lambda r: layers.Concatenate(1 if r.data_format == "channels_first" else -1),
    "ElementWiseVertex": lambda r: _ELEMENT_WISE[r.args["op"]](),
    "ScaleVertex": lambda r: layers.Rescaling(r.args["scaleFactor"]),
    "ShiftVertex": lambda r: layers.Rescaling(1.0, r.args["shiftFactor"]),
    "PoolHelperVertex": lambda r: layers.Cropping2D(((1, 0), (1, 0)), "channels_first"),
    "RepeatVector": _repeat_vector,
    "FrozenVertex": lambda r: layers.Rescaling(r.args["scaleFactor"], trainable=False),
    "FrozenLayer": lambda r: _dense(r, trainable=False),
    "FrozenLayerWithBackprop": lambda r: _dense(r, trainable=False),
}

COUNTERPARTS = OURS | STOCK


def _runner(function):
    """Turn a function of tensors into one that returns its output, mask and input gradients."""

    def forward(inputs, masks):
        pairs = zip(inputs, masks, strict=True)
        tensors = [x if mask is None else with_mask(x, mask) for x, mask in pairs]
        output = function(tensors if len(tensors) > 1 else tensors[0])
        return output, ReadMask()(output)

    if BACKEND == "jax":
        import jax

        def both_passes(inputs, masks, upstream):
            output, pull_back, mask = jax.vjp(lambda xs: forward(xs, masks), inputs, has_aux=True)
            return output, mask, pull_back(jax.numpy.broadcast_to(upstream, output.shape))[0]

        # Compiling is nearly all of the cost, so cases that differ only in values share it.
        return jax.jit(both_passes, compiler_options={"xla_backend_optimization_level": 0})

    def both_passes(inputs, masks, upstream):
        results = []

        def loss(*xs):
            results.extend(forward(xs, masks))
            return ops.sum(results[0] * ops.convert_to_tensor(upstream))

        input_gradients = gradients(loss, inputs)
        return *results, input_gradients

    return both_passes


_runners = {}


def replay(r, function=None):
    """The output, output mask and input gradients of the counterpart, or of another function."""
    key = (r.java_class, json.dumps(r.args), tuple(x.shape for x in r.inputs))
    if function is None and key not in _runners:
        _runners[key] = _runner(COUNTERPARTS[r.java_class](r))
    runner = _runners[key] if function is None else _runner(function)
    upstream = np.float32(1) if r.output_gradient is None else r.output_gradient
    masks = [keras_mask(mask) for mask in r.masks]
    if r.java_class in ("Bidirectional", "LastTimeStep") and masks[0] is None:
        # An all-true mask means the same, and spares compiling the wrapped layer a second time.
        features = 1 if r.data_format == "channels_first" else 2
        masks = [np.ones_like(r.inputs[0], bool).all(axis=features)]
    output, mask, by_input = runner(r.inputs, masks, upstream)
    return to_numpy(output), None if mask is None else to_numpy(mask), to_numpy(by_input)


def real(array, mask, data_format):
    """Where the array is real, as booleans of its shape."""
    if mask is None:
        return np.ones(array.shape, bool)
    if mask.ndim == 2 and data_format == "channels_first":
        return np.broadcast_to(mask[:, None], array.shape)
    return np.broadcast_to(mask.reshape(mask.shape + (1,) * (array.ndim - mask.ndim)), array.shape)
