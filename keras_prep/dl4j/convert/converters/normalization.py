"""Batch and local response normalization."""

import keras

from keras_prep.dl4j.convert import takes
from keras_prep.dl4j.convert.node import Node
from keras_prep.dl4j.convert.registry import built_in
from keras_prep.dl4j.convert.signal import Signal
from keras_prep.dl4j.convert.weights import pick
from keras_prep.dl4j.describe.layouts import MAX_WINDOW, channel_axis
from keras_prep.dl4j.describe.quirks import Fault
from keras_prep.dl4j.layers.local_response_normalization import LocalResponseNormalization


@built_in("BatchNormalization", input_layout=takes.normalized)
def batch_normalization(node: Node, x: Signal) -> Signal:
    """`BatchNormalization`"""
    config = node.config
    size, locked = config.size("nout"), config.flag("lockGammaBeta", False)
    vertex = node.conversion.network.vertex(node.name)
    if x.folded and vertex is not None and vertex.preprocessor is not None:
        node.refuse(Fault.UNSURE_STEP_NORM)
    if x.rank == 2:
        x = node.rows(x, size)
    elif x.rank == 3 and channel_axis(config, 3) == 1:
        raise ValueError("DL4J takes the batch axis of an NCW sequence for its channels here.")
    else:
        x = node.channels_last(x, x.rank, channel_axis(config, x.rank), size)
    weights = pick(node.parameters(), "gamma", "beta", "moving_mean", "moving_variance")
    layer = keras.layers.BatchNormalization(
        momentum=config.number("decay"),
        epsilon=config.number("eps"),
        center=not locked,
        scale=not locked,
    )
    x = node.apply(layer, x, weights=weights)
    if not config.flag("minibatch", True):
        node.note("batch normalization keeps a moving average, not the last batch's statistics")
    gamma, beta = config.number("gamma", 1), config.number("beta", 0)
    if locked and gamma != 1 and beta != 0:  # DL4J ignores both if either has its default
        x = node.apply(keras.layers.Rescaling(gamma, beta), x, "rescale")
    return x


@built_in("LocalResponseNormalization", input_layout=takes.image)
def local_response_normalization(node: Node, x: Signal) -> Signal:
    """our `LocalResponseNormalization`"""
    config = node.config
    if not 1 <= config.number("n") <= MAX_WINDOW:
        config.reject("n", f"from 1 to {MAX_WINDOW}")
    constants = (config.number(key) for key in ("k", "alpha", "beta"))
    layer = LocalResponseNormalization(int(config.number("n")) // 2, *constants)
    return node.apply(layer, node.channels_last(x, 4, channel_axis(config, 4)))
