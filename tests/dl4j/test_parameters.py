"""The one description of each class's parameters, in both directions."""

import numpy as np
import pytest

from keras_prep.dl4j.convert.assemble import Assembly
from keras_prep.dl4j.describe.network import parse_network
from keras_prep.dl4j.describe.parameters import parameters_of
from keras_prep.dl4j.read.archive import open_archive
from tests.dl4j.recordings import Recording, names
from tests.support import to_numpy

FAMILIES = ("conv_", "dense_", "embedding", "norm_", "rnn_", "loss_center", "mask_nested", "frozen")


@pytest.mark.backends("tensorflow")
@pytest.mark.parametrize("name", names(*FAMILIES))
def test_the_variables_give_the_vector_back_bit_for_bit(name):
    recording = Recording(name)
    with open_archive(recording.path) as archive:
        network, stored = parse_network(archive.configuration()), archive.parameters()
        vector = stored.take((stored.count,), "C", "float32")
        assembly = Assembly(network, archive.parameters(), None)
        assembly.add_inputs([x.shape[1:] for x in recording.arrays("inputs")])
        for vertex in network.vertices:
            assembly.add_vertex(vertex)
    slots = assembly.conversion.slots
    for slot, values in zip(slots, np.split(vector, [s.offset for s in slots[1:]]), strict=False):
        held = slot.parameter.to_dl4j(to_numpy(slot.variable))
        assert held.tobytes() == slot.parameter.decode(values).tobytes()
    described = [each for vertex in network.vertices for each in parameters_of(vertex.config)]
    assert [(slot.parameter.name, slot.parameter.shape) for slot in slots] == [
        (each.name, each.shape) for each in described
    ]
