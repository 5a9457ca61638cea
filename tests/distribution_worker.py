"""Trains one model on one device and on two, and saves the weights in the folder it is given.

The devices must be set up before the backend starts, so this runs as a process of its own.
"""

import os
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

import keras_prep as kp
from tests.support import BACKEND, make_mask, pad, random, randomize

BATCH, STEPS = 8, 9
# In the first batch one device has the long rows, and in the last it has only empty ones.
LENGTHS = np.ravel([(9, 9, 8, 7, 1, 0, 2, 3), (4, 9, 0, 5, 6, 1, 9, 2), (3, 9, 5, 7, 0, 0, 0, 0)])
X = pad(
    [random(n, 3, seed=i) for i, n in enumerate(LENGTHS)], make_mask(LENGTHS, STEPS, "gaps"), np.nan
)
Y = random(len(X), 1)


def new_model():
    # Keras cannot synchronize batch statistics on torch.
    norm = (
        layers.GroupNormalization(2)
        if BACKEND == "torch"
        else layers.BatchNormalization(momentum=0.5, synchronized=BACKEND == "tensorflow")
    )
    front = keras.Sequential([layers.Conv1D(4, 3, strides=2, padding="same"), norm])
    model = keras.Sequential(
        [
            keras.Input((None, 3)),
            kp.MaskZero(front, mask_value=np.nan),
            kp.ReverseTimeSeries(),
            kp.MaskZero(layers.LSTM(3, return_sequences=True), mask_value=None),
            kp.LastTimeStep(),
            layers.Dense(1),
        ]
    )
    randomize(model).compile(keras.optimizers.SGD(0.1), "mse")
    return model


def train(model, path, rows=slice(None), batch_size=BATCH):
    model.fit(X[rows], Y[rows], batch_size, shuffle=False, verbose=0)
    np.savez(path, *model.get_weights())


def on_tensorflow(folder):
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = new_model()
    assert model.distribute_strategy.num_replicas_in_sync == 2
    train(model, folder / "several")


def on_jax(folder):
    import jax

    jax.config.update("jax_num_cpu_devices", 2)
    distribution = keras.distribution.DataParallel(devices=keras.distribution.list_devices("cpu"))
    with distribution.scope():
        model = new_model()
        train(model, folder / "several")
        assert len(model.weights[0].value.devices()) == 2

        def loss(trainable, others, x):
            y, _ = model.stateless_call(trainable, others, x, training=True)
            channels_first = kp.MaskZero(layers.Identity(), np.nan, "channels_first")(x.mT)
            return (y**2).sum() + kp.LastTimeStep("channels_first")(channels_first).sum()

        rows = jax.NamedSharding(distribution.device_mesh.backend_mesh, jax.P("batch"))
        groups = model.trainable_variables, model.non_trainable_variables
        values = [[variable.value for variable in group] for group in groups]
        step = jax.jit(jax.grad(loss, (0, 2))).lower(*values, jax.device_put(X[:BATCH], rows))
        (folder / "step.hlo").write_text(step.compile().as_text())


def on_torch(folder):
    import torch

    torch.multiprocessing.start_processes(torch_rank, (folder,), nprocs=2, start_method="fork")


def torch_rank(rank, folder):
    import torch

    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    store = (folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    model = new_model()
    rows = np.arange(len(X)).reshape(-1, 2, BATCH // 2)[:, rank].ravel()
    train(model, folder / ("several", "other_rank")[rank], rows, BATCH // 2)
    assert isinstance(model.ddp_model, torch.nn.parallel.DistributedDataParallel)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    {"tensorflow": on_tensorflow, "jax": on_jax, "torch": on_torch}[BACKEND](folder)
    model = new_model()
    np.savez(folder / "untrained", *model.get_weights())
    train(model, folder / "one")
