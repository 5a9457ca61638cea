"""Small networks, each around one class or setting. A release skips those that it cannot run."""

import functools
from dataclasses import replace

from tests.oracle.releases.java import Input, array, build, graph, new, stack

VECTOR = Input((3,), ("feedForward", 3))
SEQUENCE = Input((3, 7), ("recurrent", 3))
FIXED = Input((3, 7), ("recurrent", 3, 7))
MASKED = replace(SEQUENCE, mask="t")
IMAGE = Input((3, 7, 6), ("convolutional", 7, 6, 3))
EVEN = Input((2, 6, 4), ("convolutional", 6, 4, 2))
NHWC = Input((6, 4, 2), ("convolutional", 6, 4, 2, "NHWC"))
VOLUME = Input((2, 4, 5, 3), None)
SENTENCE = Input((1, 9, 4), ("convolutional", 9, 4, 1), mask="1t1")
IDS = Input((7,), ids=5)

CASES = {}


def layer(name, units, *arguments, **settings):
    return build(name, *arguments, nOut=units, **settings)


def dense(units=4, **settings):
    return layer("DenseLayer", units, **settings)


def output(**settings):
    return layer("OutputLayer", 2, "MSE", **{"activation": "identity", **settings})


def steps(**settings):
    return layer("RnnOutputLayer", 2, "MSE", **{"activation": "identity", **settings})


def conv(name="ConvolutionLayer", units=2, kernel=(3, 2), **settings):
    return layer(name, units, list(kernel), **settings)


def conv1d(kernel=3, stride=1, units=2, **settings):
    return layer("Convolution1DLayer", units, kernel, stride, **settings)


def pool(kind, kernel=(3, 2), stride=(2, 1), **settings):
    settings |= {"pnorm": 3} if kind == "PNORM" else {}
    return build("SubsamplingLayer", kind, list(kernel), list(stride), **settings)


def global_pool(kind, **settings):
    return build("GlobalPoolingLayer", kind, **settings | ({"pnorm": 3} if kind == "PNORM" else {}))


def cell(name, units=4, **settings):
    return layer(
        name, units, **{"nIn": 3, "activation": "tanh", "weightInit": "XAVIER", **settings}
    )


def add(name, source, *layers, **options):
    assert name not in CASES, name
    CASES[name] = stack(source, *layers, **options)


# Activations. The first layer's outputs reach past 1 on both sides.
for name in [
    *("cube", "elu", "gelu", "hardsigmoid", "hardtanh", "leakyrelu", "mish", "rationaltanh"),
    *("rectifiedtanh", "relu", "relu6", "rrelu", "selu", "sigmoid", "softmax", "softplus"),
    *("softsign", "swish", "tanh", "thresholdedrelu"),
]:
    add(f"act_{name}", VECTOR, dense(9, activation=name), output())
    local = layer("LocallyConnected1D", 5, nIn=3, kernelSize=4, setInputSize=7, activation=name)
    add(f"act_{name}_local", FIXED, local, steps())
for name, function in {
    "lrelu": new("ActivationLReLU", 0.3),
    "elu": new("ActivationELU", 0.4),
    "gelu": new("ActivationGELU", True),
    "relu": new("ActivationReLU", 1.0, 0.2, 0.1),
}.items():
    add(f"act_{name}_set", VECTOR, dense(9, activation=function), output())
for name, source, *layers in [
    ("dense", VECTOR, dense(activation="leakyrelu"), output()),
    ("output", VECTOR, dense(), output(activation="leakyrelu")),
    ("layer", VECTOR, dense(), build("ActivationLayer", activation="leakyrelu"), output()),
    ("conv", IMAGE, conv(activation="leakyrelu"), output()),
    ("lstm", SEQUENCE, cell("GravesLSTM", activation="leakyrelu"), steps()),
    ("steps", SEQUENCE, cell("GravesLSTM"), steps(activation="leakyrelu")),
    (
        "embedding",
        Input((1,), ids=5),
        layer("EmbeddingLayer", 4, nIn=5, activation="leakyrelu"),
        output(nIn=4),
    ),
    ("autoencoder", VECTOR, layer("AutoEncoder", 4, activation="leakyrelu"), output()),
]:
    add(f"leaky_{name}", source, *layers)
    add(f"leaky_{name}_alpha", source, *layers, settings={"leakyreluAlpha": 0.3})
add("softmax_steps", SEQUENCE, cell("GravesLSTM"), steps(activation="softmax"))
add("softmax_image", IMAGE, conv(), build("ActivationLayer", activation="softmax"), output())
add("softmax_conv", IMAGE, conv(activation="softmax"), output())
add(
    "softmax_sequence",
    SEQUENCE,
    cell("GravesLSTM"),
    build("ActivationLayer", activation="softmax"),
    steps(),
)

# Layers on rows.
add("dense_no_bias", VECTOR, dense(hasBias=False), output(hasBias=False))
add("dense_layer_norm", VECTOR, dense(hasLayerNorm=True), output())
add(
    "dense_dropout",
    VECTOR,
    dense(dropOut=0.6),
    output(dropOut=0.7),
    settings={"regularization?": True},
)
add("dropout_layer", VECTOR, dense(), build("DropoutLayer", 0.6), output())
add("loss_layer", VECTOR, dense(), build("LossLayer", "MSE", activation="sigmoid"))
add("center_loss", VECTOR, dense(), layer("CenterLossOutputLayer", 2, "MSE"))
add("center_loss_no_bias", VECTOR, dense(), layer("CenterLossOutputLayer", 2, "MSE", hasBias=False))
add("autoencoder", VECTOR, layer("AutoEncoder", 4), output())
add("element_wise", VECTOR, layer("ElementWiseMultiplicationLayer", 3, nIn=3), output())
add("frozen", VECTOR, new("FrozenLayer", dense(nIn=3, activation="tanh")), output(nIn=4))
add("ocnn", VECTOR, dense(), build("OCNNOutputLayer", hiddenLayerSize=5, activation="sigmoid"))
add("embedding", Input((1,), ids=5), layer("EmbeddingLayer", 4, nIn=5), output(nIn=4))
for name, source in {"": IDS, "_mask": replace(IDS, mask="t")}.items():
    table = layer("EmbeddingSequenceLayer", 3, nIn=5, inputLength=7, hasBias=True)
    add(f"embedding_sequence{name}", source, table, cell("LSTM"), steps(nIn=4))
for name, distribution in {
    "gaussian": new("GaussianReconstructionDistribution", "tanh"),
    "bernoulli": new("BernoulliReconstructionDistribution"),
    "exponential": new("ExponentialReconstructionDistribution", "tanh"),
    "loss": new("LossFunctionWrapper", "tanh", new("LossMSE")),
    "composite": {
        "class": "CompositeReconstructionDistribution$Builder",
        "new": [],
        "calls": [
            ["addDistribution", 2, new("GaussianReconstructionDistribution", "tanh")],
            ["addDistribution", 1, new("BernoulliReconstructionDistribution")],
            ["build"],
        ],
    },
}.items():
    sizes = {"encoderLayerSizes": [5, 4], "decoderLayerSizes": [6, 5]}
    vae = layer("VariationalAutoencoder", 2, **sizes, reconstructionDistribution=distribution)
    add(f"reconstruct_{name}", VECTOR, vae, reconstruct=True)
add("variational", VECTOR, vae, output())
add("prelu", VECTOR, dense(), build("PReLULayer", inputShape=[4]), output())
add(
    "prelu_image",
    IMAGE,
    conv(units=3, kernel=(1, 1)),
    build("PReLULayer", inputShape=[3, 7, 6]),
    output(),
)
for axes in ([1], [2], [2, 3], [1, 2, 3]):
    prelu = build("PReLULayer", inputShape=[3, 7, 6], sharedAxes=axes)
    add(
        f"prelu_shared_{''.join(map(str, axes))}",
        IMAGE,
        conv(units=3, kernel=(1, 1)),
        prelu,
        output(),
    )

# Normalization.
for name, settings in {
    "": {},
    "_eps": {"eps": 0.1},
    "_variance": {"eps": 0.1, "useLogStd": False},
    "_locked": {"lockGammaBeta": True},
    "_locked_values": {"lockGammaBeta": True, "gamma": 2, "beta": 0.5},
    "_locked_gamma": {"lockGammaBeta": True, "gamma": 2},
    "_activation": {"activation": "relu"},
}.items():
    add(f"norm_rows{name}", VECTOR, dense(6), build("BatchNormalization", **settings), output())
    add(f"norm_image{name}", IMAGE, conv(), build("BatchNormalization", **settings), output())
add("norm_dense_steps", SEQUENCE, dense(5), build("BatchNormalization"), steps())
add("norm_input", VECTOR, build("BatchNormalization"), output())
add("norm_first", IMAGE, build("BatchNormalization"), conv(), output())
add("norm_sequence", SEQUENCE, cell("GravesLSTM", 5), build("BatchNormalization"), steps())
for size in (3, 4, 5):
    lrn = build("LocalResponseNormalization", k=1.5, n=size, alpha=0.3, beta=0.6)
    add(f"norm_local_{size}", IMAGE, conv(units=6), lrn, output())

# Images.
WINDOWS = {
    "plain": {},
    "padded": {"padding": [1, 1], "stride": [2, 2]},
    "same": {"convolutionMode": "Same", "stride": [1, 1]},
    "same_strided": {"convolutionMode": "Same", "stride": [2, 3]},
    "truncated": {"convolutionMode": "Truncate", "stride": [3, 3]},
    "dilated": {"dilation": [2, 3], "stride": [1, 1]},
    "same_dilated": {"convolutionMode": "Same", "dilation": [2, 3], "stride": [1, 1]},
}
for name, window in WINDOWS.items():
    add(f"conv_{name}", IMAGE, conv(**window), output())
    add(f"deconv_{name}", IMAGE, conv("Deconvolution2D", **window), output())
    add(
        f"depthwise_{name}",
        replace(IMAGE, call=None),
        conv("DepthwiseConvolution2D", 6, nIn=3, depthMultiplier=2, **window),
    )
    add(
        f"separable_{name}",
        IMAGE,
        conv("SeparableConvolution2D", depthMultiplier=2, **window),
        output(),
    )
    for kind in ("MAX", "AVG", "PNORM", "SUM"):
        add(f"pool_{kind.lower()}_{name}", IMAGE, pool(kind, **window), output())
    if "dilated" not in name:
        local = layer(
            "LocallyConnected2D",
            2,
            nIn=3,
            kernelSize=[3, 2],
            setInputSize=[7, 6],
            **{"convolutionMode": "Truncate", **window},
        )
        add(f"local_2d_{name}", IMAGE, local, output())
add("conv_no_bias", IMAGE, conv(hasBias=False), output())
add("conv_flat", Input((126,), ("convolutionalFlat", 7, 6, 3)), conv(), dense(), output())
add("separable_single", IMAGE, conv("SeparableConvolution2D"), output())
add(
    "deconv_same_square",
    IMAGE,
    conv("Deconvolution2D", kernel=(2, 2), stride=[2, 2], convolutionMode="Same"),
    output(),
)
add(
    "deconv_same_odd",
    IMAGE,
    conv("Deconvolution2D", kernel=(3, 3), convolutionMode="Same"),
    output(),
)
add(
    "deconv_same_wide",
    IMAGE,
    conv("Deconvolution2D", kernel=(3, 3), stride=[2, 2], convolutionMode="Same"),
    output(),
)
for name in ("padded", "same"):
    counted = pool("AVG", **WINDOWS[name], avgPoolIncludePadInDivisor=True)
    add(f"pool_avg_{name}_counted", IMAGE, counted, output())
add("pool_dropout", IMAGE, pool("MAX", dropOut=0.6), output())
add("zero_padding", IMAGE, build("ZeroPaddingLayer", 1, 2, 0, 3), output())
add("cropping", IMAGE, new("Cropping2D", 1, 2, 0, 3), output())
add("upsampling", EVEN, build("Upsampling2D", 2), output())
add("upsampling_unequal", EVEN, build("Upsampling2D", size=[2, 3]), output())
add("image_loss", IMAGE, conv(), build("CnnLossLayer", "MCXENT", activation="softmax"))
add(
    "local_2d_nhwc",
    NHWC,
    layer("LocallyConnected2D", 3, kernelSize=[3, 2], hasBias=False, activation="sigmoid"),
    output(),
)
add("space_to_depth", EVEN, build("SpaceToDepthLayer", 2), output())
add("space_to_depth_nhwc", NHWC, build("SpaceToDepthLayer", 2, "NHWC"), output())
add("space_to_batch", IMAGE, build("SpaceToBatchLayer", [2, 3], [[1, 0], [2, 1]]), output())
add("space_to_batch_nhwc", NHWC, build("SpaceToBatchLayer", [3, 2], dataFormat="NHWC"), output())
YOLO = build("Yolo2OutputLayer", boundingBoxPriors=array([[1, 2], [3, 1.5]]))
add("yolo", IMAGE, conv(units=16, activation="identity"), YOLO)
add("yolo_nhwc", NHWC, conv(units=16, dataFormat="NHWC", activation="identity"), YOLO)
for name, settings in {
    "": {},
    "_options": {"hasBias": True, "useLeakyReLU": 0.2, "padding": [1, 0]},
}.items():
    primary = build("PrimaryCapsules", 4, 2, kernelSize=[3, 2], stride=[2, 2], **settings)
    routed = build("CapsuleLayer", 3, 5, 3, hasBias=bool(settings))
    add(f"capsules{name}", IMAGE, primary, routed, build("CapsuleStrengthLayer"), output())
for kind in ("MAX", "AVG", "SUM", "PNORM"):
    name = kind.lower()
    add(f"global_{name}_image", IMAGE, global_pool(kind), output())
    add(f"global_{name}_sequence", SEQUENCE, global_pool(kind), output())
    add(f"global_{name}_mask", MASKED, global_pool(kind), output())
    words = conv(kernel=(3, 4), stride=[1, 4], convolutionMode="Same")
    add(f"sentence_{name}", SENTENCE, words, global_pool(kind), output())
    add(
        f"sentence_{name}_flat_mask",
        Input((1, 9, 4), SENTENCE.call, mask="-t"),
        words,
        global_pool(kind),
        output(),
    )
add("sentence_shrunk", SENTENCE, conv(), pool("MAX", (2, 3), (2, 1)), global_pool("AVG"), output())
add(
    "sentence_strided",
    SENTENCE,
    conv(kernel=(4, 4), stride=[2, 4], convolutionMode="Same"),
    global_pool("AVG"),
    output(),
)
add("sentence_wide", SENTENCE, conv(convolutionMode="Same"), global_pool("AVG"), output())
add(
    "sentence_across",
    Input((1, 4, 9), ("convolutional", 4, 9, 1), mask="11t"),
    conv(kernel=(4, 3)),
    global_pool("AVG"),
    output(),
)

# Volumes.
for name, settings in {
    "": {},
    "_same": {"convolutionMode": "Same", "stride": [2, 1, 2]},
    "_padded": {"padding": [1, 1, 0]},
}.items():
    sizes = {
        "kernelSize": [2, 3, 2],
        "stride": [1, 1, 1],
        "convolutionMode": "Truncate",
        **settings,
    }
    add(f"volume_conv{name}", VOLUME, layer("Convolution3D", 2, **sizes, nIn=2, dataFormat="NCDHW"))
    add(
        f"volume_deconv{name}",
        VOLUME,
        layer("Deconvolution3D", 2, **sizes, nIn=2, dataFormat="NCDHW"),
    )
    for kind in ("MAX", "AVG"):
        add(f"volume_{kind.lower()}{name}", VOLUME, build("Subsampling3DLayer", kind, **sizes))
add("volume_padding", VOLUME, build("ZeroPadding3DLayer", 1, 0, 0, 2, 1, 0))
add("volume_cropping", VOLUME, new("Cropping3D", 1, 0, 0, 2, 1, 0))
add("volume_upsampling", VOLUME, build("Upsampling3D", 2))

# Sequences, each with and without a mask.
TIMED = {
    "output": [steps()],
    "loss": [build("RnnLossLayer", "MSE")],
    "dense": [dense(), steps()],
    "dense_between": [cell("GravesLSTM"), dense(3), cell("GravesLSTM"), steps()],
    "folded_output": [cell("GravesLSTM"), output()],
    "activation": [build("ActivationLayer", activation="sigmoid"), steps()],
    "dropout": [cell("GravesLSTM"), build("DropoutLayer", 0.6), steps()],
    "mask_layer": [new("MaskLayer"), steps()],
    "time_distributed": [new("TimeDistributed", dense(nIn=3, activation="tanh")), steps()],
    "graves_bidirectional": [cell("GravesBidirectionalLSTM"), steps()],
    "gates": [
        cell("GravesLSTM", activation="softsign", gateActivationFunction="hardsigmoid"),
        steps(),
    ],
    "simple_layer_norm": [cell("SimpleRnn", hasLayerNorm=True), steps()],
    "padding": [build("ZeroPadding1DLayer", 1, 2), steps()],
    "cropping": [new("Cropping1D", 2, 1), steps()],
    "upsampling": [build("Upsampling1D", 2), steps()],
    "conv": [conv1d(), steps()],
    "conv_padded": [conv1d(3, 2, padding=1), steps()],
    "conv_same": [conv1d(4, convolutionMode="Same"), steps()],
    "conv_causal": [conv1d(convolutionMode="Causal"), steps()],
    "conv_dilated": [conv1d(2, dilation=[2, 1]), steps()],
    "conv_pooled": [conv1d(3, 2), global_pool("AVG"), output()],
    "conv_same_pooled": [conv1d(convolutionMode="Same"), global_pool("AVG"), output()],
}
for kind in ("MAX", "AVG"):
    TIMED[f"pool_{kind.lower()}"] = [build("Subsampling1DLayer", kind, 3, 2), steps()]
    same = build("Subsampling1DLayer", kind, 3, 1, convolutionMode="Same")
    TIMED[f"pool_{kind.lower()}_same"] = [same, steps()]
TIMED["pool_pooled"] = [build("Subsampling1DLayer", "MAX", 3, 2), global_pool("AVG"), output()]
for kind in ("GravesLSTM", "LSTM", "SimpleRnn"):
    name = kind.lower()
    TIMED[name] = [cell(kind), steps()]
    TIMED[f"{name}_twice"] = [cell(kind, 3), cell(kind), steps()]
    TIMED[f"{name}_pooled"] = [cell(kind), global_pool("AVG"), output()]
    TIMED[f"{name}_last"] = [new("LastTimeStep", cell(kind)), output()]
    TIMED[f"{name}_both"] = [new("Bidirectional", "CONCAT", cell(kind)), steps()]
    TIMED[f"{name}_both_last"] = [
        new("LastTimeStep", new("Bidirectional", "ADD", cell(kind))),
        output(),
    ]
    TIMED[f"{name}_last_both"] = [
        new("Bidirectional", "CONCAT", new("LastTimeStep", cell(kind))),
        output(nIn=8),
    ]
    for suffix, value in {"": 0, "_value": -1}.items():
        padded = replace(SEQUENCE, padding=value)
        add(f"mask_zero_{name}{suffix}", padded, new("MaskZeroLayer", cell(kind), value), steps())
    add(
        f"mask_zero_{name}_old",
        replace(SEQUENCE, padding=0),
        new("MaskZeroLayer", cell(kind)),
        steps(),
    )
    add(
        f"mask_zero_{name}_last",
        replace(SEQUENCE, padding=0),
        new("LastTimeStep", new("MaskZeroLayer", cell(kind), 0)),
        output(),
    )
add(
    "mask_zero_nan",
    replace(SEQUENCE, padding=0),
    new("MaskZeroLayer", cell("LSTM"), float("nan")),
    steps(),
)
for mode in ("MUL", "AVERAGE"):
    TIMED[f"both_{mode.lower()}"] = [new("Bidirectional", mode, cell("LSTM")), steps()]
for name, (units, settings) in {
    "": (4, {"nHeads": 2, "projectInput": True}),
    "_bare": (3, {"nHeads": 1, "projectInput": False}),
}.items():
    TIMED[f"attention{name}"] = [layer("SelfAttentionLayer", units, **settings), steps()]
    learned = layer("LearnedSelfAttentionLayer", units, nQueries=2, **settings)
    TIMED[f"attention_learned{name}"] = [learned, global_pool("AVG"), output()]
    TIMED[f"attention_recurrent{name}"] = [
        layer("RecurrentAttentionLayer", units, **settings),
        steps(),
    ]
TIMED["attention_pooled"] = [
    layer("SelfAttentionLayer", 4, nHeads=3, headSize=2, projectInput=True),
    global_pool("AVG"),
    output(),
]
for name, layers in TIMED.items():
    add(f"time_{name}", SEQUENCE, *layers)
    add(f"mask_{name}", MASKED, *layers)
del CASES["mask_time_distributed"]  # recordings/networks has this fault
for name, settings in {
    "": {},
    "_padded": {"padding": 1, "stride": 2},
    "_same": {"convolutionMode": "Same", "hasBias": False},
}.items():
    local = layer(
        "LocallyConnected1D",
        2,
        nIn=3,
        kernelSize=4,
        setInputSize=7,
        **{"convolutionMode": "Truncate", **settings},
    )
    add(f"local_1d{name}", FIXED, local, steps())
add(
    "local_1d_dilated",
    FIXED,
    layer("LocallyConnected1D", 2, nIn=3, kernelSize=2, dilation=2, setInputSize=7),
    steps(),
)
add("local_1d_mask", replace(FIXED, mask="t"), local, global_pool("AVG"), output())
add(
    "repeat_vector",
    VECTOR,
    dense(3),
    build("RepeatVector", repetitionFactor=5),
    cell("LSTM"),
    steps(),
)
add(
    "video",
    Input((48, 5)),
    new("RnnToCnnPreProcessor", 6, 4, 2),
    conv(nIn=2),
    new("CnnToRnnPreProcessor", 4, 3, 2),
    cell("GravesLSTM", nIn=24),
    steps(nIn=4),
)


# Graphs.
def joined(vertex, source=VECTOR, make=dense, last=output, inputs=("a", "b")):
    branches = {name: (make(), f"x{index}") for index, name in enumerate(inputs)}
    return graph(
        [source] * len(inputs), **branches, joined=(vertex, *inputs), out=(last(), "joined")
    )


def graves():
    return cell("GravesLSTM")


for operation in ("Add", "Subtract", "Product", "Average", "Max"):
    CASES[f"vertex_{operation.lower()}"] = joined(new("ElementWiseVertex", operation))
CASES["vertex_merge"] = joined(new("MergeVertex"))
CASES["vertex_merge_image"] = joined(new("MergeVertex"), IMAGE, conv)
CASES["vertex_l2"] = joined(new("L2Vertex"))
CASES["vertex_stack"] = joined(new("StackVertex"))
for name, vertex in {
    "subset": new("SubsetVertex", 1, 2),
    "scale": new("ScaleVertex", 1.5),
    "shift": new("ShiftVertex", 0.5),
    "unstack": new("UnstackVertex", 1, 2),
    "normalize": new("L2NormalizeVertex", [1], 1e-8),
    "normalize_all": new("L2NormalizeVertex", [], 1e-8),
    "normalize_last": new("L2NormalizeVertex", [-1], 1e-8),
}.items():
    CASES[f"vertex_{name}"] = joined(vertex, inputs=["a"])
    CASES[f"vertex_{name}_image"] = graph(
        [replace(IMAGE, call=None)], a=(conv(units=6, nIn=3), "x0"), b=(vertex, "a")
    )
for name, vertex in {"scale": new("ScaleVertex", 1.5), "shift": new("ShiftVertex", 0.5)}.items():
    for activation in ("identity", "tanh"):
        make = functools.partial(conv, activation=activation)
        CASES[f"vertex_{name}_{activation}_conv"] = joined(vertex, IMAGE, make, inputs=["a"])
    CASES[f"vertex_{name}_sequence"] = joined(vertex, SEQUENCE, graves, steps, ["a"])
for name, between in {
    "activation": build("ActivationLayer", activation="relu"),
    "norm": build("BatchNormalization"),
    "pool": pool("MAX"),
}.items():
    CASES[f"vertex_scale_after_{name}"] = graph(
        [IMAGE],
        a=(conv(), "x0"),
        b=(between, "a"),
        c=(new("ScaleVertex", 1.5), "b"),
        out=(output(), "c"),
    )
CASES["vertex_add_image"] = joined(new("ElementWiseVertex", "Add"), IMAGE, conv)
CASES["vertex_reshape"] = joined(new("ReshapeVertex", [-1, 2]), inputs=["a"])
CASES["vertex_pool_helper"] = graph(
    [replace(IMAGE, call=None)],
    a=(new("PoolHelperVertex"), "x0"),
    b=(global_pool("AVG"), "a"),
    out=(output(nIn=3), "b"),
)
for prefix, source in {"time": SEQUENCE, "mask": MASKED}.items():
    CASES[f"{prefix}_graph"] = graph([source], a=(graves(), "x0"), out=(steps(), "a"))
    CASES[f"{prefix}_graph_dense"] = graph(
        [source], a=(dense(3), "x0"), b=(graves(), "a"), out=(steps(), "b")
    )
    CASES[f"{prefix}_graph_both"] = graph(
        [source], a=(cell("GravesBidirectionalLSTM"), "x0"), out=(steps(), "a")
    )
    CASES[f"{prefix}_vertex_merge"] = joined(new("MergeVertex"), source, graves, steps)
    CASES[f"{prefix}_vertex_add"] = joined(new("ElementWiseVertex", "Add"), source, graves, steps)
    CASES[f"{prefix}_vertex_last"] = joined(
        new("LastTimeStepVertex", "x0"), source, graves, inputs=["a"]
    )
    CASES[f"{prefix}_vertex_reverse"] = joined(
        new("ReverseTimeSeriesVertex", "x0"), source, graves, steps, ["a"]
    )
    CASES[f"{prefix}_encoder_decoder"] = graph(
        [source, source],
        encoder=(graves(), "x0"),
        thought=(new("LastTimeStepVertex", "x0"), "encoder"),
        repeated=(new("DuplicateToTimeSeriesVertex", "x1"), "thought"),
        merged=(new("MergeVertex"), "x1", "repeated"),
        decoder=(cell("GravesLSTM", nIn=7), "merged"),
        out=(steps(), "decoder"),
    )
    for name, (units, heads) in {"": (4, 2), "_bare": (3, 1)}.items():
        sizes = {
            "nInQueries": 3,
            "nInKeys": 3,
            "nInValues": 3,
            "nHeads": heads,
            "projectInput": heads > 1,
        }
        CASES[f"{prefix}_vertex_attention{name}"] = graph(
            [replace(source, shape=(3, 6)), source, replace(source, right_only=True)],
            attention=(layer("AttentionVertex", units, **sizes), "x0", "x1", "x2"),
            out=(steps(), "attention"),
        )

# The Same mode with a stride so far above the window that its padding is negative.
SAME = {"convolutionMode": "Same"}
for kind in ("MAX", "AVG"):
    add(f"slack_pool_{kind.lower()}", IMAGE, pool(kind, (1, 2), (4, 6), **SAME), output())
add("slack_conv", IMAGE, conv(kernel=(1, 2), stride=[4, 6], **SAME), output())
add("slack_deconv", EVEN, conv("Deconvolution2D", 1, (1, 2), stride=[3, 5], **SAME), output())
for name, source in {"": SEQUENCE, "_masked": MASKED}.items():
    add(f"slack_conv_1d{name}", source, conv1d(1, 4, **SAME), global_pool("AVG"), output())
    pooling = build("Subsampling1DLayer", "MAX", 1, 4, **SAME)
    add(f"slack_pool_1d{name}", source, pooling, global_pool("AVG"), output())
add("slack_causal", MASKED, conv1d(1, 4, convolutionMode="Causal"), global_pool("AVG"), output())
add("slack_sentence", SENTENCE, pool("MAX", (1, 4), (5, 4), **SAME), global_pool("AVG"), output())

ONE_CHANNEL = Input((1, 5, 4), ("convolutional", 5, 4, 1))
add("lone_separable", ONE_CHANNEL, conv("SeparableConvolution2D", depthMultiplier=2), output())
