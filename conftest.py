"""Set-up that the tests and the docstring examples share."""

import keras
import numpy as np
import pytest

import keras_prep

# These import a framework, which may not be installed.
collect_ignore_glob = ["keras_prep/*/on_*.py"]

# The tests compile thousands of tiny programs and run each once, so they ask for plain code.
# XLA reads its flags once. The processes that tests start keep the defaults.
PLAIN_CODE = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)
with pytest.MonkeyPatch.context() as patch:
    if keras.backend.backend() == "jax":
        import jax

        patch.setenv("XLA_FLAGS", f"{PLAIN_CODE} --xla_cpu_use_fusion_emitters=false")
        jax.numpy.zeros(2).sum()
    elif keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        patch.setenv("XLA_FLAGS", PLAIN_CODE)
        tf.function(tf.reduce_sum, jit_compile=True)(tf.zeros(2))
        tf.random.set_seed(0)


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(keras=keras, np=np, keras_prep=keras_prep)


def pytest_collection_modifyitems(config, items):
    def applies(item):
        markers = item.iter_markers("backends")
        return all(keras.backend.backend() in marker.args for marker in markers)

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)
