"""What DL4J 1.0.0-M2.1 cannot write or run, against NumPy."""

import numpy as np
import pytest

from keras_prep import dl4j
from keras_prep.dl4j.describe.graph_order import parameter_order
from tests.dl4j.files import graph, java, layer, model_file, stack
from tests.dl4j.recordings import run
from tests.support import assert_close, random


def load(file, **options):
    return dl4j.load_model(file, compile=False, **options)


def preprocessed(preprocessor, x):
    configuration = stack(layer("ActivationLayer"), preprocessors={"0": preprocessor})
    return run(load(model_file(configuration), input_shape=x.shape[1:]), x)


WINDOW = {"hasBias": False, "stride": [1, 1], "padding": [0, 0]}


@pytest.mark.parametrize(
    ("mode", "fields", "old"),
    [
        ("JAVACPP", {}, True),
        ("LONG_SHAPE", {}, True),
        ("LONG_SHAPE", {"legacyBatchScaledL2": False}, False),
        ("MIXED_DATA_TYPES", {}, False),
    ],
)
def test_the_depthwise_layout_follows_the_files_era(mode, fields, old):
    kernel, x = random(2, 4, 3, 2), random(2, 3, 2, 4, seed=1)
    depthwise = layer(
        "DepthwiseConvolution2D", nin=3, depthMultiplier=2, kernelSize=[2, 4], **WINDOW
    )
    stored = kernel.transpose(3, 2, 0, 1) if old else kernel
    model = load(model_file(stack(depthwise, **fields), stored, mode=mode))
    assert_close(run(model, x), np.einsum("bchw,hwcm->bcm", x, kernel).reshape(2, 6, 1, 1))


@pytest.mark.parametrize(
    ("fields", "version", "old"),
    [
        ({}, None, True),
        ({"rnnDataFormat": "NCW"}, "1.0.0-beta7", True),
        ({"rnnDataFormat": "NCW"}, "M1.1", False),
        ({"rnnDataFormat": None}, None, False),
        ({"rnnDataFormat": "NCW", "kernelSize": [4, 4]}, None, False),
    ],
)
def test_the_1d_layout_follows_the_files_era_or_the_stated_version(fields, version, old):
    kernel, x = random(4, 3, 2), random(2, 3, 4, seed=1)
    fields = {"nin": 3, "nout": 2, "kernelSize": [4, 1], **WINDOW, **fields}
    file = model_file(stack(layer("Convolution1DLayer", **fields)), kernel.T if old else kernel)
    model = load(file, dl4j_version=version)
    assert_close(run(model, x), np.einsum("bct,tcf->bf", x, kernel)[..., None])


def test_an_ambiguous_1d_layout_is_asked_about():
    fields = {"nin": 3, "nout": 2, "kernelSize": [4, 1], "rnnDataFormat": "NCW", **WINDOW}
    file = model_file(stack(layer("Convolution1DLayer", **fields)), random(24))
    with pytest.raises(dl4j.MissingFactError, match="Pass dl4j_version") as caught:
        load(file)
    assert caught.value.argument == "dl4j_version"
    with pytest.raises(ValueError, match=r"this file is from one of 1\.0\.0-beta7"):
        load(file, dl4j_version="0.9.1")


def test_without_a_stored_order_successors_come_in_the_order_of_a_java_hash_set():
    # "late" is vertex 17 and "early" vertex 2, so "late" is in the earlier of 16 buckets.
    sources = {"root": ["in"], "early": ["root"]}
    sources |= {f"chain{i}": [f"chain{i - 1}" if i else "early"] for i in range(14)}
    sources["late"] = ["root"]
    assert parameter_order(["in"], sources, None)[:3] == ["root", "late", "early"]


@pytest.mark.parametrize(
    ("tag", "centred", "scaled"),
    [("zeroMean", 1, 0), ("unitVariance", 0, 1), ("zeroMeanAndUnitVariance", 1, 1)],
)
def test_batch_statistics_preprocessors(tag, centred, scaled):
    x = random(5, 3)
    expected = (x - centred * x.mean(0)) / (x.std(0, ddof=1) + 1e-5) ** scaled
    assert_close(preprocessed({tag: {}}, x), expected)


def test_binomial_sampling():
    draws = preprocessed({"binomialSampling": {}}, np.tile(np.float32([0, 0.3, 1]), (2000, 1)))
    assert set(draws.ravel()) == {0, 1}
    np.testing.assert_allclose(draws.mean(0), [0, 0.3, 1], atol=0.05)


@pytest.mark.parametrize(("dynamic", "shape"), [(True, (4, 2, 3)), (False, (2, 4, 3))])
def test_the_old_reshape_preprocessor(dynamic, shape):
    x = random(4, 6)
    preprocessor = {"reshape": {"toShape": [2, *shape[1:]], "dynamic": dynamic}}
    assert_close(preprocessed(preprocessor, x), x.reshape(shape))


def test_neural_ode_preprocessors():
    x = random(2, 3, 4)
    zeros = {"@class": "util.preproc.ConcatZeros", "nrofZeros": 2}
    assert_close(preprocessed(zeros, x), np.pad(x, [(0, 0), (0, 2), (0, 0)]))
    duplicate = {"@class": "util.preproc.DuplicateScalarToShape", "shape": [-1, 2, 3]}
    assert_close(preprocessed(duplicate, np.float32([[7]])), np.full((1, 2, 3), 7))


def test_shape_match_vertex():
    vertex = {
        "@class": "ode.vertex.conf.ShapeMatchVertex",
        "graphVertex": java("MergeVertex"),
        "overrideSizeDims": {"1": 1},
    }
    file = model_file(graph(["x", "t"], ["joined"], joined=(vertex, "x", "t")))
    x = random(2, 3, 4)
    outputs = run(load(file, input_shape={"x": (3, 4), "t": (1,)}), [x, np.float32([[7], [7]])])
    assert_close(outputs, np.pad(x, [(0, 0), (0, 1), (0, 0)], constant_values=7))


def test_simple_rnn_with_layer_norm():
    kernel, recurrent, bias, gain = (
        random(*shape, seed=seed) for seed, shape in enumerate([(3, 4), (4, 4), (4,), (2, 4)])
    )
    rnn = layer("SimpleRnn", "TanH", nin=3, nout=4, hasLayerNorm=True)
    model = load(model_file(stack(rnn), kernel.T, recurrent.T, bias, gain))

    def standardize(z):
        return (z - z.mean(1, keepdims=True)) / z.std(1, keepdims=True)

    x, steps = random(2, 3, 5, seed=9), []
    for step in x.transpose(2, 0, 1):
        carried = standardize(steps[-1] @ recurrent) * gain[1] if steps else 0
        steps.append(np.tanh(standardize(step @ kernel) * gain[0] + bias + carried))
    assert_close(run(model, x), np.stack(steps, -1))
