"""Descriptions of Java calls, which Record.java makes on any release of DL4J."""

import zlib
from dataclasses import dataclass, field

import numpy as np


def new(name, *arguments, **settings):
    """`new Name(arguments)`, then a call for each setting. A tuple is several arguments."""
    calls = [
        [key, *(each if isinstance(each, tuple) else [each])] for key, each in settings.items()
    ]
    return {"class": name, "new": list(arguments), "calls": calls}


def build(name, *arguments, **settings):
    return new(f"{name}$Builder", *arguments, **settings, build=())


def array(values):
    return {"shape": np.shape(values), "data": np.ravel(values).astype(float).tolist()}


@dataclass(frozen=True)
class Input:
    """An input's shape without the batch axis, and the call that gives its `InputType`."""

    shape: tuple
    call: tuple | None = None
    ids: int = 0  # the size of the vocabulary, if the values are ids
    mask: str | None = None  # its layout, where "t" is time, "1" an axis of size one and "-" none
    padding: float | None = None  # the value at padded steps, in place of a mask
    right_only: bool = False

    @property
    def type(self):
        return {"class": "InputType", "calls": [self.call]}

    def sample(self, random):
        """Four rows and their mask: one full, then padded on the right, on the left and within."""
        x = random.uniform(-2, 2, (4, *self.shape)).round(2)
        if self.ids:
            x = random.integers(0, self.ids, x.shape)
        layout = self.mask or ("t" if self.padding is not None else "")
        if not layout:
            return x.astype("float32"), None
        steps = self.shape[-1 if layout == "t" else layout.index("t")]
        mask = np.ones((4, steps), "float32")
        mask[1, -3:] = 0
        if self.right_only:
            mask[2, -1:] = mask[3, -2:] = 0
        else:
            mask[2, :2] = mask[3, 2:4] = 0
        if self.padding is not None:
            return np.where(mask[:, None], x, self.padding).astype("float32"), None
        shape = [steps if axis == "t" else 1 for axis in layout.replace("-", "")]
        return x.astype("float32"), mask.reshape(4, *shape)


@dataclass(frozen=True)
class Case:
    network: dict
    inputs: tuple
    options: dict = field(default_factory=dict)

    def sample(self, name, release):
        """The inputs and masks, and the JSON for Record.java. All are seeded by the name."""
        seed = zlib.crc32(name.encode())
        random = np.random.default_rng(seed)
        inputs, masks = zip(*(each.sample(random) for each in self.inputs), strict=True)
        given = [None if mask is None else array(mask) for mask in masks]
        description = {
            "network": self.network if release == "0.5.0" else _without_image_size(self.network),
            "seed": seed,
            "inputs": list(map(array, inputs)),
            "masks": given if any(given) else None,
        }
        return inputs, masks, description | self.options


def _without_image_size(network):
    """Only 0.5.0 needs `cnnInputSize`. To later releases it says that images arrive flat."""
    (builder,) = network["new"]
    calls = [call for call in builder["calls"] if call[0] != "cnnInputSize?"]
    return {**network, "new": [{**builder, "calls": calls}]}


def _settings(calls, **settings):
    builder = new("NeuralNetConfiguration$Builder", activation="tanh", **settings)
    builder["calls"] += [*calls, ["pretrain?", False], ["backprop?", True], ["build"]]
    return builder


def _with_sizes(steps, source):
    """Give `nIn` to the first few layers, as long as it is plain: 0.5.0 infers none."""
    size = source.shape[0] if source.call and source.call[0] in ("feedForward", "recurrent") else 0
    for step in steps:
        given = {call[0]: call[1:] for call in step["calls"]}
        if size and "nOut" in given and "nIn" not in given:
            step = {**step, "calls": [["nIn", size], *step["calls"]]}
        if size and "nOut" in given:
            size = given["nOut"][0]
        elif "Activation" not in step["class"]:
            size = 0
        yield step


def stack(source, *steps, settings=None, **options):
    """A MultiLayerNetwork of layers and preprocessors."""
    calls, index = [["list"]], 0
    for step in _with_sizes(steps, source):
        preprocessor = "Processor" in step["class"]
        calls.append(["inputPreProcessor" if preprocessor else "layer", index, step])
        index += not preprocessor
    calls += [["setInputType?", source.type]] if source.call else []
    if source.call and source.call[0] == "convolutional" and len(source.call) == 4:
        calls.append(["cnnInputSize?", *source.call[1:]])
    configuration = _settings(calls, **settings or {})
    return Case(new("MultiLayerNetwork", configuration), (source,), options)


def graph(sources, **vertices):
    """A ComputationGraph of `name=(object, *inputs)` on `x0`, `x1`, ... Loose ends are outputs."""
    calls = [["graphBuilder"], ["addInputs", [f"x{index}" for index in range(len(sources))]]]
    for name, (step, *inputs) in vertices.items():
        calls.append(["addVertex" if "Vertex" in step["class"] else "addLayer", name, step, inputs])
    read = {name for _, *inputs in vertices.values() for name in inputs}
    calls.append(["setOutputs", [name for name in vertices if name not in read]])
    if all(source.call for source in sources):
        calls.append(["setInputTypes", [source.type for source in sources]])
    return Case(new("ComputationGraph", _settings(calls)), tuple(sources))
