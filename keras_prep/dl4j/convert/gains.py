"""The factor by which DL4J's gradient for each layer exceeds the true one."""

from collections import defaultdict

from keras_prep.dl4j.convert.conversion import Conversion
from keras_prep.dl4j.describe.quirks import Quirk
from keras_prep.dl4j.errors import MissingFactError

_SAMEDIFF = {
    *("SelfAttentionLayer", "LearnedSelfAttentionLayer", "RecurrentAttentionLayer"),
    *("AttentionVertex", "LocallyConnected1D", "LocallyConnected2D"),
    *("PrimaryCapsules", "CapsuleLayer", "CapsuleStrengthLayer"),
}


def gradient_gains(conversion: Conversion) -> dict[str, float]:
    """By vertex, where it is not one. The saved state and the learning rate presume the factor."""
    network = conversion.network
    if not (network.kinds & _SAMEDIFF and conversion.trained and _doubles(conversion)):
        return {}
    arriving = defaultdict(set, {name: {1.0} for name in network.outputs})
    trained, gains = {node.name for node in conversion.trained.values()}, {}
    for vertex in reversed(network.vertices):
        own = 2 if any(part.library_kind in _SAMEDIFF for part in vertex.parts()) else 1
        factors = {own * factor for factor in arriving[vertex.name]}
        for source in vertex.sources:
            arriving[source] |= factors
        gains[vertex.name] = min(factors, default=1.0)
        if len(factors) > 1 and vertex.name in trained:
            text = "DL4J doubles a gradient on some of its paths only, and this model on none"
            conversion.note(text, vertex.name)
    return gains


def _doubles(conversion: Conversion) -> bool:
    try:
        return conversion.release.has(Quirk.DOUBLED_GRADIENT)
    except MissingFactError:  # no reason to refuse someone who only predicts
        conversion.note("if DL4J 1.0.0-M2 saved it, pass dl4j_version: that doubled some gradients")
        return False
