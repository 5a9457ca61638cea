"""A network from DL4J 0.9.1, whose updaters get the sum of a batch's gradients."""

from pathlib import Path

from keras_prep import dl4j

RECORDINGS = Path(__file__).parents[2] / "tests" / "oracle" / "recordings"


def build(rng):
    model = dl4j.load_model(RECORDINGS / "resumed" / "0.9.1_bias_rate.zip")
    return model, rng.normal(size=(4, 3)).astype("float32")
