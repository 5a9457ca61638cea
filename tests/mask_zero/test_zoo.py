"""Real kinds of model, wrapped with no options, are held to both laws."""

import keras
import pytest

import keras_prep as kp
from tests.mask_zero import laws
from tests.mask_zero.zoo import ZOO
from tests.support import BACKEND, assert_close

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*does not support masking"),
    pytest.mark.filterwarnings("ignore::keras_prep.ByLengthWarning"),
]
# keras-hub imports on this release only. JAX compiles every operation, so it gets a sample.
NAMES = [name for name in ZOO if not name.startswith("hub") or keras.version() == "3.15.1"]
SAMPLE = ["tied_rotary_language_model", "words_and_tags", "u_net", "backend_operations", "hub_gpt2"]
ON_EVERY_BACKEND = [name for name in NAMES if name in SAMPLE or BACKEND == "torch"]


def make(name):
    if name.startswith("hub"):
        pytest.importorskip("keras_hub")
    if name == "temporal_convolutional_network":
        pytest.importorskip("tensorflow", reason="keras-tcn imports TensorFlow on every backend")
    entry = ZOO[name]()
    return entry, laws.built(entry)


@pytest.mark.parametrize("name", ON_EVERY_BACKEND if BACKEND == "jax" else NAMES)
def test_padding_is_invisible(name, request):
    entry, model = make(name)
    wrapped = kp.wrap(model)
    wrapped(laws.padded_batch(entry.rows, entry.steps))
    assert {type(part).__name__ for part in wrapped.masked.engine.by_length} == set(entry.by_length)
    laws.assert_padding_is_invisible(model, wrapped, entry.rows, entry.steps, entry.alone)
    request.getfixturevalue("always_packing")
    laws.assert_padding_is_invisible(model, wrapped, entry.rows, entry.steps, entry.alone)


@pytest.mark.parametrize("name", ON_EVERY_BACKEND)
def test_wrapping_is_invisible(name):
    entry, model = make(name)
    rows = (
        entry.rows if entry.alone is None else laws.for_each_input(_full(entry.steps), entry.rows)
    )
    laws.assert_wrapping_is_invisible(model, laws.unpadded_batch(rows))


def _full(steps):
    return lambda each: (
        [row[list(range(len(row))) * steps][:steps] for row in each]
        if isinstance(each, list)
        else each
    )


@pytest.mark.parametrize("name", ON_EVERY_BACKEND)
def test_predicts_compiled_and_after_saving(name, tmp_path, always_packing):
    entry, model = make(name)
    wrapped, x = kp.wrap(model), laws.padded_batch(entry.rows, entry.steps)
    expected = wrapped(x)
    wrapped.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    # The last batch is smaller, after which TensorFlow traces with free sizes.
    assert_close(loaded.predict(x, batch_size=3, verbose=0), expected, 1e-4)
    if entry.steps is None:
        wider = laws.padded_batch(
            entry.rows, 1 + max(each.shape[1] for each in keras.tree.flatten(x))
        )
        assert_close(loaded.predict_on_batch(wider), wrapped(wider), 1e-4)
    assert loaded.jit_compile == (BACKEND == "jax" and not entry.by_length)
    assert bool(loaded.by_length) == bool(entry.by_length)
