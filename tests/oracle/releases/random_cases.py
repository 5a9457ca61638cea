"""Random stacks of layers, for faults that show only where two classes meet."""

import random
from dataclasses import replace

from tests.oracle.releases import cases as parts
from tests.oracle.releases.java import Input, build, graph, new, stack

IMAGE = Input((3, 11, 9), ("convolutional", 11, 9, 3))


def random_case(seed):
    draw = random.Random(seed)
    if draw.random() < 0.5:
        source, layers = IMAGE, [_image_layer(draw) for _ in range(draw.randint(2, 4))]
        layers += [parts.global_pool(draw.choice(["MAX", "AVG"]))] * draw.randint(0, 1)
        layers += [parts.dense(5), build("BatchNormalization", eps=0.01)][: draw.randint(0, 2)]
        layers.append(parts.output(activation="softmax"))
    else:
        source = replace(parts.SEQUENCE, mask=draw.choice(["t", "t", None]))
        layers = [_sequence_layer(draw) for _ in range(draw.randint(1, 3))]
        last = new("LastTimeStep", parts.cell(draw.choice(["LSTM", "SimpleRnn"])))
        pooled = parts.global_pool(draw.choice(["MAX", "AVG"]))
        layers += draw.choice(
            [[parts.steps()], [parts.steps()], [last, parts.output()], [pooled, parts.output()]]
        )
    if draw.random() < 0.6:
        return stack(source, *layers)
    vertices, previous = {}, "x0"
    for index, layer in enumerate(layers):
        vertices[f"v{index}"] = (layer, previous)
        previous = f"v{index}"
        # An ActivationLayer overwrites its input, which a twin would read after it.
        if index == 0 and draw.random() < 0.6 and "Activation" not in layer["class"]:
            vertices["twin"] = (layer, "x0")
            vertices["sum"] = (
                new("ElementWiseVertex", draw.choice(["Add", "Subtract"])),
                "v0",
                "twin",
            )
            previous = "sum"
    return graph([source], **vertices)


def _activation(draw):
    return draw.choice(["relu", "leakyrelu", "tanh", "sigmoid", "identity", "elu", "softsign"])


def _image_layer(draw):
    window = {"kernel": (draw.randint(1, 3), draw.randint(2, 3)), "stride": [draw.randint(1, 2), 1]}
    window |= draw.choice([{}, {"convolutionMode": "Same"}, {"padding": [0, 1]}])
    convolution = parts.conv(units=draw.randint(2, 3), activation=_activation(draw), **window)
    return draw.choice(
        [
            *[convolution] * 3,
            parts.pool("MAX", **window),
            parts.pool("AVG", **window),
            build("BatchNormalization", eps=0.01),
            build("ActivationLayer", activation=_activation(draw)),
            build("LocalResponseNormalization", alpha=0.2),
            build("ZeroPaddingLayer", 1, 0, 0, 2),
            build("Upsampling2D", 2),
            parts.conv(draw.choice(["Deconvolution2D", "SeparableConvolution2D"]), **window),
        ]
    )


def _sequence_layer(draw):
    """Each takes and gives three features."""
    kind = draw.choice(["GravesLSTM", "GravesLSTM", "LSTM", "SimpleRnn"])
    cell = parts.cell(kind, 3, activation=draw.choice(["tanh", "softsign"]))
    return draw.choice(
        [
            *[cell] * 3,
            parts.cell("GravesBidirectionalLSTM", 3),
            new("Bidirectional", draw.choice(["ADD", "MUL"]), cell),
            parts.dense(3, activation=_activation(draw)),
            parts.conv1d(3, units=3, convolutionMode="Same"),
            build("Subsampling1DLayer", "MAX", 2, 1, convolutionMode="Same"),
        ]
    )
