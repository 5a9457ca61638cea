"""Arguments and data that do not fit a sound file."""

import inspect
import io
import sys
import warnings

import numpy as np
import pytest

from keras_prep import dl4j
from tests.dl4j import files
from tests.dl4j.recordings import Recording, quiet, run
from tests.support import assert_close, random

pytestmark = quiet

CLASSIFIER = Recording("mask_right_classifier")


def test_a_files_bytes_are_read_and_other_objects_refused():
    model = dl4j.load_model(CLASSIFIER.path.read_bytes())
    np.testing.assert_equal(model.get_weights(), CLASSIFIER.load().get_weights())
    for source in (None, io.StringIO("PK")):
        with pytest.raises(ValueError, match="binary file object"):
            dl4j.load_model(source)


def test_a_version_that_is_a_number_is_refused():
    with pytest.raises(ValueError, match=r"dl4j_version is 1\.0, but"):
        CLASSIFIER.load(dl4j_version=1.0)


def test_a_wrong_input_shape_is_named_in_the_callers_layout():
    with pytest.raises(ValueError, match=r"^input_shape is \(3, 7\) .* implies \(None, 3\), chan"):
        dl4j.load_model(CLASSIFIER.path, channels_last=True, input_shape=(3, 7))


@pytest.mark.parametrize("shape", [(4, 1), (4, 5), (1, 7)])
def test_a_mask_of_another_shape_is_refused(shape):
    with pytest.raises(ValueError, match=r"expects a mask of shape \(4, 7\)"):
        CLASSIFIER.load()([random(4, 3, 7), np.ones(shape, "float32")])


def strict(kind):
    geometry = {"kernelSize": [2, 2], "stride": [2, 2], "padding": [0, 0]}
    fields = {"nin": 1, "nout": 1, "hasBias": False, "poolingType": "AVG", **geometry}
    configuration = files.stack(files.layer(kind, convolutionMode="Strict", **fields))
    return files.model_file(configuration, *[np.full(4, 0.25)] * (kind == "ConvolutionLayer"))


@pytest.mark.parametrize("kind", ["ConvolutionLayer", "SubsamplingLayer"])
def test_strict_mode_refuses_an_image_with_cells_left_over(kind):
    model, x = dl4j.load_model(strict(kind)), random(1, 1, 4, 6)
    assert_close(run(model, x), x.reshape(1, 1, 2, 2, 3, 2).mean((3, 5)))
    with pytest.raises(ValueError, match="Strict"):
        model(random(1, 1, 4, 5))
    with pytest.raises(ValueError, match="Strict"):
        dl4j.load_model(strict(kind), input_shape=(1, 5, 4))


@pytest.mark.backends("tensorflow")  # Only TensorFlow traces with open sizes.
def test_sizes_are_checked_in_a_graph_that_leaves_them_open():
    import tensorflow as tf

    pooling = dl4j.load_model(strict("SubsamplingLayer"))
    masking = files.model_file(files.stack(files.java("MaskLayer")))
    masking = dl4j.load_model(masking, input_shape=(3, None), masks=True)
    for model, right, wrong in (
        (pooling, random(1, 1, 4, 4), random(1, 1, 4, 5)),
        (masking, [random(2, 3, 7), np.ones((2, 7), "f")], [random(2, 3, 7), np.ones((2, 1), "f")]),
    ):
        signature = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape), model.input)
        traced = tf.function(model, input_signature=[signature], autograph=False)
        assert_close(traced(right), model(right))
        with pytest.raises(tf.errors.InvalidArgumentError, match="reshape"):
            traced(wrong)


def test_only_an_output_with_time_in_its_batch_warns_of_predict():
    with pytest.warns(UserWarning, match="predict_on_batch"):
        Recording("preprocessor_folded_output").load(compile=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        Recording("mask_video").load(compile=False)  # folds time for real, and unfolds it


def test_a_chain_too_deep_for_python_loads_with_the_advised_remedy():
    chain = files.stack(*[files.layer("ActivationLayer")] * 120)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 100)
    try:
        with pytest.raises(ValueError, match="setrecursionlimit"):
            dl4j.load_model(files.model_file(chain), input_shape=(2,))
    finally:
        sys.setrecursionlimit(limit)
    assert len(dl4j.load_model(files.model_file(chain), input_shape=(2,)).layers) == 121
