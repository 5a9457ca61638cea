"""Keras's words for DL4J's. The loader reads these tables forwards, and the writer backwards."""

from collections.abc import Mapping
from typing import Any

from keras import layers

CONVOLUTION_MODES = {"Truncate": "valid", "Strict": "valid", "Same": "same", "Causal": "causal"}
POOLING_TYPES = {"MAX": "max", "AVG": "average", "SUM": "sum", "PNORM": "pnorm"}
# The operations of an `ElementWiseVertex`.
OPERATIONS = {
    "Add": layers.Add,
    "Average": layers.Average,
    "Max": layers.Maximum,
    "Product": layers.Multiply,
    "Subtract": layers.Subtract,
}
# The modes of `Bidirectional`, and the layer that does what each `merge_mode` does.
MERGE_MODES = {"CONCAT": "concat", "ADD": "sum", "MUL": "mul", "AVERAGE": "ave"}
MERGES = {
    "concat": layers.Concatenate,
    "sum": layers.Add,
    "mul": layers.Multiply,
    "ave": layers.Average,
}


def in_dl4j(table: Mapping[str, Any], counterpart: Any) -> str:
    """The first of DL4J's words in a table that stands for `counterpart`."""
    return next(word for word, each in table.items() if each == counterpart)
