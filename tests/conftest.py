import keras
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seed():
    with pytest.MonkeyPatch.context() as patch:
        if keras.backend.backend() == "tensorflow":
            # Its own seed is set once. Each setting throws away every kernel that it has made.
            patch.setattr("tensorflow.random.set_seed", lambda seed: None)
        keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _global_settings(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")  # Reports wrap at the terminal's width.
    yield
    keras.config.set_dtype_policy("float32")
    keras.config.set_image_data_format("channels_last")


@pytest.fixture
def always_packing(monkeypatch):
    """Run on the real steps alone even where the batch is too small to gain by it."""
    monkeypatch.setattr("keras_prep.running.inputs._LEAST_WORK", 0)
    monkeypatch.setattr("keras_prep.running.inputs._FULLEST", 2)
    monkeypatch.setattr("keras_prep.rules.stepwise._COSTLY", 0)
    monkeypatch.setattr("keras_prep.running.outputs._WIDE", 0)
    if keras.backend.backend() == "jax":
        monkeypatch.setattr("keras_prep.packing.on_jax._SMALLEST_TILE", 0)
