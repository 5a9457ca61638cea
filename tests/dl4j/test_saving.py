"""A loaded model through `.keras` files and exports."""

import keras
import numpy as np
import pytest

from tests.dl4j.recordings import Recording, quiet, run
from tests.exporting import EXPORTERS
from tests.support import assert_close, random

pytestmark = [quiet, pytest.mark.filterwarnings("ignore:Skipping variable loading")]


@pytest.mark.parametrize(
    "name",
    [
        "activation_relu_options",
        "conv_transposed_nhwc",
        "frozen_list",
        "mask_vertex_time",
        "mask_zero_wrappers",
        "normalizer_min_max_labels",
        "pool_2d_nchw",
        "updater_schedule",
    ],
)
def test_a_loaded_model_saves_and_reloads_in_safe_mode(name, tmp_path):
    recording = Recording(name)
    model = recording.load()
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    assert_close(run(reloaded, recording.inputs), recording.outputs, recording.tolerance)
    assert len(reloaded.trainable_weights) == len(model.trainable_weights)
    assert reloaded.compiled == model.compiled
    if model.compiled:
        assert reloaded.loss.get_config() == model.loss.get_config()
        assert_close(reloaded.optimizer.learning_rate, model.optimizer.learning_rate)


@pytest.mark.backends("tensorflow")  # Only TensorFlow exports with open sizes.
@pytest.mark.parametrize("target", ["saved_model", "onnx"])
@pytest.mark.parametrize("name", ["mask_zero_reversed", "mask_video"])
def test_an_export_takes_any_batch_and_length(name, target, tmp_path):
    model = Recording(name).load(masks=True)
    batches = []
    for batch, steps in ((2, 9), (5, 12)):
        mask = np.float32(random(batch, steps, seed=1) > -0.5)
        batches.append([random(batch, model.inputs[0].shape[1], steps) * mask[:, None], mask])
    expected = [model(inputs) for inputs in batches]
    exported = EXPORTERS[target](model, tmp_path)
    assert_close([exported(inputs) for inputs in batches], expected)


@pytest.mark.backends("tensorflow")  # Only TensorFlow exports with open sizes.
def test_an_export_keeps_the_normalizer(tmp_path):
    recording = Recording("normalizer_min_max_labels")
    model = recording.load()
    model(recording.inputs)
    assert_close(EXPORTERS["onnx"](model, tmp_path)(recording.inputs), recording.outputs)


@pytest.mark.backends("tensorflow")  # Only TensorFlow exports with open sizes.
def test_an_export_keeps_the_bias_where_a_stride_exceeds_the_kernel(tmp_path):
    recording = Recording("conv_transposed_nhwc")
    model = recording.load()
    model(recording.inputs)
    assert_close(EXPORTERS["onnx"](model, tmp_path)(recording.inputs), recording.outputs)
