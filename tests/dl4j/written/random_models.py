"""Random models, each determined by its seed, from the layers that `save_model` covers."""

import random

import keras
from keras import layers as L

import keras_prep as kp
from tests.dl4j.written.trial import VOCABULARY, Trial

ACTIVATIONS = (None, "tanh", "relu", "sigmoid", "elu", "softplus", "silu", "softsign", "softmax")


class Drawing(random.Random):
    masked = False
    wrapped = False  # only the layers that can be written inside `wrap`

    def width(self):
        return self.randint(1, 6)

    def flag(self):
        return self.random() < 0.5

    def amounts(self, rank, low, high):
        return tuple(self.randint(low, high) for _ in range(rank))

    def options(self):
        return {"activation": self.choice(ACTIVATIONS), "use_bias": self.random() < 0.8}

    def stepwise(self, x):
        makers = [
            lambda: L.Dense(self.width(), **self.options(), trainable=self.random() < 0.8),
            lambda: L.BatchNormalization(center=self.flag(), scale=self.flag(), epsilon=0.01),
            lambda: L.Activation(self.choice(ACTIVATIONS)),
            lambda: L.LeakyReLU(self.random()),
            lambda: L.Dropout(0.25),
            lambda: L.Rescaling(self.uniform(-2, 2), self.random()),
            lambda: keras.Sequential([L.Dense(self.width()), L.ELU()]),
        ]
        return self.choice(makers)()(x)

    def branches(self, x):
        width = x.shape[-1]
        kinds = [L.Add, L.Subtract, L.Multiply, L.Average, L.Concatenate]
        kind = self.choice(kinds + [L.Maximum, L.Minimum] * (not self.masked))
        both = [self.choice([x, L.Dense(width, "tanh")(x)]), L.Dense(width, **self.options())(x)]
        return kind()(both[:: self.choice([1, -1])])

    def windows(self, x):
        rank, room = len(x.shape) - 2, min(size or 3 for size in x.shape[1:-1])
        padding = self.choice(["same", "valid"] if None not in x.shape[1:] else ["same"])
        size, strides = self.amounts(rank, 1, min(room, 3)), self.amounts(rank, 1, 3)
        if None in x.shape[1:]:  # see test_refusals for a stride far above the window
            strides = (min(strides[0], 2),) * rank if max(size) > 1 else strides
        families = ["Conv{}D", "Conv{}D", "MaxPooling{}D", "AveragePooling{}D"]
        if rank > 1 or x.shape[1]:
            families += ["Conv{}DTranspose"] + ["DepthwiseConv{}D", "SeparableConv{}D"] * (rank < 3)
        family = self.choice(families)
        kind = getattr(L, family.format(rank))
        if "Pooling" in family:
            return kind(size, strides, padding)(x)
        options = {"kernel_size": size, "padding": padding, **self.options()}
        if family == "Conv{}D" and rank == 1 and self.flag():
            options["padding"] = "causal"
        if family == "Conv{}D" and padding == "same" and self.flag():
            options["dilation_rate"] = strides
        else:
            options["strides"] = strides if family.startswith("Conv") else strides[0]
        if not family.startswith("Conv"):
            options["depth_multiplier"] = self.randint(1, 2)
        return kind(**options)(x) if "Depthwise" in family else kind(self.width(), **options)(x)

    def resizing(self, x):
        rank = len(x.shape) - 2
        family = self.choice(["ZeroPadding", "UpSampling", "Cropping"])
        if family == "UpSampling":
            amounts = self.amounts(rank, 1, 2)
        else:
            most = [2 if family == "ZeroPadding" else int((n or 0) > 2) for n in x.shape[1:-1]]
            amounts = [self.amounts(2, 0, each) for each in most]
        return getattr(L, f"{family}{rank}D")(amounts if rank > 1 else amounts[0])(x)

    def rearranging(self, x):
        if None in x.shape[1:] or self.masked:
            return self.stepwise(x)
        order = self.sample(range(1, len(x.shape)), len(x.shape) - 1)
        if self.flag():
            return L.Permute(order)(x)
        return L.Reshape([x.shape[axis] for axis in order])(x)

    def recurrent(self, x, sequences=True):
        kind = self.choice([L.LSTM, L.SimpleRNN])
        options = {"activation": self.choice(["tanh", "softsign"]), "use_bias": self.random() < 0.8}
        both = self.random() < 0.4
        back = not both and not (self.wrapped and sequences) and self.random() < 0.3
        layer = kind(self.width(), return_sequences=sequences, go_backwards=back, **options)
        if both:
            layer = L.Bidirectional(layer, self.choice(["concat", "sum", "mul", "ave"]))
        return layer(x)

    def distributed(self, x):
        return L.TimeDistributed(L.Dense(self.width(), **self.options()))(x)

    def to_vector(self, x):
        rank = len(x.shape) - 2
        ends = [getattr(L, f"Global{kind}Pooling{rank}D")() for kind in ("Max", "Average")]
        if None not in x.shape[1:] and not self.wrapped:
            ends.append(L.Flatten())
        if rank == 1:
            ends += [kp.LastTimeStep(), *[lambda x: self.recurrent(x, sequences=False)] * 2]
        return self.choice(ends)(x)

    def step(self, x):
        steps = [self.stepwise, self.stepwise, self.branches]
        if len(x.shape) > 2 and self.wrapped:
            padding = self.choice(["same", "causal"])
            steps += [
                L.Conv1D(self.width(), self.randint(1, 4), padding=padding, **self.options())
            ] * 3
        elif len(x.shape) > 2:
            steps += [self.rearranging, self.resizing, self.windows, self.windows]
        if len(x.shape) == 3:
            steps += [self.distributed, *[self.recurrent] * (6 if self.masked else 2)]
        return self.choice(steps)(x)


def random_trial(seed):
    draw = Drawing(seed)
    family = draw.choice(
        ["vector", "sequence", "padded", "padded", "text", "image", "image", "volume"]
    )
    space = draw.sample(range(5, 10), {"vector": 0, "image": 2, "volume": 3}.get(family, 1))
    if family != "volume" and draw.random() < 0.3:
        space = [None] * len(space)
    padding = {"padded": draw.choice([0, -1, 0.3]), "text": 0}.get(family)
    draw.masked = padding is not None
    draw.wrapped = draw.masked and draw.random() < 0.3
    if family == "text":
        source = keras.Input(space, dtype="int32")
        x = L.Embedding(VOCABULARY, draw.width(), mask_zero=True)(source)
    else:
        x = source = keras.Input((*space, draw.randint(2, 3)))
        x = L.Masking(padding)(x) if draw.masked else x
    for _ in range(draw.randint(1, 5)):
        x = draw.step(x)
    outputs = [x]
    if len(x.shape) > 2 and draw.random() < 0.7:
        outputs = [*outputs[: draw.random() < 0.2], draw.step(draw.to_vector(x))]
    model = keras.Model(source, outputs if len(outputs) > 1 else outputs[0])
    unbranched = len(outputs) == 1 and not any(
        isinstance(each.input, list) for each in model.layers[1:]
    )
    if draw.flag() and unbranched:
        model = keras.Sequential(
            [keras.Input(source.shape[1:], dtype=source.dtype), *model.layers[1:]]
        )
    return Trial(kp.wrap(model) if draw.wrapped else model, padding, seed=seed)
