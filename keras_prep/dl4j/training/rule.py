"""How DL4J trains one stretch of its parameters."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keras import ops

from keras_prep.dl4j.describe.parameters import Parameter
from keras_prep.typing import Tensor

# A number, or a schedule as {"kind": ..., "arguments": [...], "by_epoch": ...}.
Amount = float | dict[str, Any]

NORMALIZATIONS = (
    "None",
    "ClipElementWiseAbsoluteValue",
    "ClipL2PerLayer",
    "ClipL2PerParamType",
    "RenormalizeL2PerLayer",
    "RenormalizeL2PerParamType",
)


@dataclass(frozen=True)
class Rule:
    """The training settings of one parameter. `.keras` files store these fields.

    Attributes:
        layer: DL4J's name of its layer.
        parameter: Its name and layout.
        shape: The shape of its Keras variable.
        place: Its index among the trainable variables, or None if it does not train.
        block: Parameters of one block have their state side by side in the flat array, and
            blocks follow one another by number. None if its state is not in that array.
        updater: A key of `UPDATERS`.
        rate: The learning rate.
        settings: The updater's other settings.
        normalization: One of `NORMALIZATIONS`.
        threshold: Where that clips.
        penalties: Pairs of `"l1"`, `"l2"`, `"decay"` or `"decay_by_rate"` and a factor.
        scored: The L1 and L2 factors of the variable's Keras regularizer.
        constraints: Triples of axes and the least and greatest norm along them. Without axes,
            values are kept from falling below zero.
        gain: A factor on the gradient, before all else.
    """

    layer: str
    parameter: Parameter
    shape: Sequence[int]
    place: int | None
    block: int | None
    updater: str
    rate: Amount
    settings: Sequence[Amount] = ()
    normalization: str = "None"
    threshold: float = 1.0
    penalties: Sequence[tuple[str, Amount]] = ()
    scored: Sequence[float] = (0.0, 0.0)
    constraints: Sequence[tuple[Sequence[int], float, float]] = ()
    gain: float = 1.0

    @property
    def is_moving_statistic(self) -> bool:
        return self.place is None and self.parameter.key.startswith("moving_")

    def constrain(self, value: Tensor) -> Tensor:
        for axes, least, greatest in self.constraints:
            if axes:
                norm = ops.sqrt(ops.sum(ops.square(value), tuple(axes), keepdims=True))
                value = value * ops.clip(norm, least, greatest) / (norm + 1e-6)
            else:
                value = ops.maximum(value, 0)
        return value


def normalize(rules: Sequence[Rule], gradients: Sequence[Tensor]) -> list[Tensor]:
    """Apply each layer's gradient normalization. A gradient may be None."""
    results, groups = list(gradients), defaultdict(list)
    for index, (rule, gradient) in enumerate(zip(rules, gradients, strict=True)):
        if gradient is None or rule.normalization == "None":
            continue
        if rule.normalization == "ClipElementWiseAbsoluteValue":
            results[index] = ops.clip(gradient, -rule.threshold, rule.threshold)
        else:
            whole = rule.normalization.endswith("Layer")
            groups[rule.layer, whole or rule.parameter.name].append(index)
    for group in groups.values():
        rule = rules[group[0]]
        norm = ops.sqrt(sum(ops.sum(ops.square(gradients[index])) for index in group))
        if rule.normalization.startswith("Clip"):
            factor = ops.where(norm > rule.threshold, rule.threshold / norm, 1.0)
        else:
            factor = ops.where(norm > 0, 1 / norm, 1.0)
        for index in group:
            results[index] = gradients[index] * factor
    return results
