"""The `DL4JOptimizer`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from itertools import chain
from typing import Any
from weakref import WeakValueDictionary

import keras
import numpy as np
from keras import ops

from keras_prep.dl4j.backend import ABS_SLOPE_AT_ZERO
from keras_prep.dl4j.describe.parameters import Parameter
from keras_prep.dl4j.layers.schedule import DL4JSchedule
from keras_prep.dl4j.training.bypass import BypassWatch
from keras_prep.dl4j.training.rule import Amount, Rule, normalize
from keras_prep.dl4j.training.updaters import UPDATERS
from keras_prep.internals.optimizers import adopt_variables
from keras_prep.serialization import serializable
from keras_prep.typing import Tensor

# The optimizer first built for each weight, by the weight's id. It keeps the weight alive.
_BUILT_FOR: "WeakValueDictionary[int, DL4JOptimizer]" = WeakValueDictionary()
_BYPASSED = "bypassed"


@dataclass
class _Plan:
    """Lists that Keras and TensorFlow would track and save if they were plain attributes."""

    rules: Sequence[Rule]
    reference: Amount
    variables: list[keras.Variable] = field(default_factory=list)
    rows: dict[int, int] = field(default_factory=dict)  # from a place to the index of its rule
    state: list[list[keras.Variable]] = field(default_factory=list)
    watch: BypassWatch = field(init=False)  # shared, as the state is


@serializable
class DL4JOptimizer(keras.optimizers.Optimizer):
    """DL4J's updaters, one for each parameter, with DL4J's order of operations around them.

    `load_model` makes it for one network. Setting `learning_rate` scales the rate of every layer.
    The state and the counts belong to the weights: a copy that is built for the same weights, as
    `wrap` makes one, shares them. So the loaded model has its progress, whichever of them trained.

    Args:
        rules: One `Rule` for each parameter, in DL4J's order.
        learning_rate: A number or a schedule.
        reference: The value of `learning_rate` at which the rules' rates apply as they are.
        penalties_last: Whether L1 and L2 bypass the updater, as before DL4J 1.0.0-beta4.
        summed: Whether the updater gets the batch's sum of gradients instead of their mean.
        divided: Whether the finished step is divided by the batch size, as before 1.0.0-beta3.

    Attributes:
        epochs: The variable that counts epochs, as `iterations` counts steps.
        batch_size: Needed before each step if `summed`. The loaded model's `compute_loss` sets it.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        learning_rate: Any,
        reference: Amount,
        penalties_last: bool = False,
        summed: bool = False,
        divided: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self._plan = _Plan(rules, reference)
        self.penalties_last = penalties_last
        self.summed = summed
        self.divided = divided
        self.batch_size: Tensor = None
        self.epochs = self.add_variable((), dtype="int32", aggregation="only_first_replica")

    @property
    def rules(self) -> Sequence[Rule]:
        return self._plan.rules

    @property
    def counts_epochs(self) -> bool:
        """Whether a schedule goes by `epochs`."""
        return any(
            isinstance(amount, dict) and amount["by_epoch"]
            for rule in self.rules
            for amount in (rule.rate, *rule.settings, *(pair[1] for pair in rule.penalties))
        )

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        variables = list(variables)
        placed = {rule.place: row for row, rule in enumerate(self.rules) if rule.place is not None}
        shapes = [tuple(self.rules[placed[place]].shape) for place in sorted(placed)]
        if shapes != [tuple(variable.shape) for variable in variables]:
            raise ValueError(
                "This optimizer belongs to the network that it was loaded with, and these are "
                "other weights. Compile with one of Keras's optimizers."
            )
        super().build(variables)
        dtype = variables[0].dtype if variables else keras.config.floatx()
        self._plan.variables, self._plan.rows = variables, placed
        first = next(filter(None, (_BUILT_FOR.get(id(each)) for each in variables)), None)
        if first is None:
            self._plan.state = [self._new_state(rule, dtype) for rule in self.rules]
            self._plan.watch = BypassWatch(self.iterations, variables)
            _BUILT_FOR.update({id(each): self for each in variables})
        else:
            self._plan.state, self._plan.watch = first.state, first._plan.watch
            counts = {id(self.iterations): first.iterations, id(self.epochs): first.epochs}
            adopt_variables(self, counts, chain(*first.state))
            self._plan.watch.start(self.was_bypassed())

    def was_bypassed(self) -> bool:
        """Whether something else has changed the weights since a copy was made or `fit` ended."""
        return bool(self.built) and self._plan.watch.is_bypassed

    def finalize_variable_values(self, var_list: Sequence[keras.Variable]) -> None:
        super().finalize_variable_values(var_list)  # `fit` ends with this
        if self.built and self._plan.watch.is_on:
            self._plan.watch.start(self.was_bypassed())

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.was_bypassed():
            store[_BYPASSED] = np.array(True)

    def load_own_variables(self, store: Any) -> None:
        stored = {key: store[key] for key in store.keys()}  # noqa: SIM118
        bypassed = stored.pop(_BYPASSED, None) is not None
        super().load_own_variables(stored)
        if self.built and (bypassed or self._plan.watch.is_on):
            self._plan.watch.start(bypassed)  # Keras has loaded the layers by now

    def _new_state(self, rule: Rule, dtype: str) -> list[keras.Variable]:
        updater = UPDATERS[rule.updater]

        def start(shape: Sequence[int], dtype: Any) -> Tensor:  # JAX would compile for each shape
            return np.full(shape, rule.settings[-1] if updater.primed else 0, dtype)

        names = ("step",) if rule.is_moving_statistic else updater.state
        return [self.add_variable(tuple(rule.shape), start, dtype, name=name) for name in names]

    @property
    def state(self) -> list[list[keras.Variable]]:
        """For each rule, the arrays that its updater keeps."""
        return self._plan.state

    @property
    def statistic_steps(self) -> list[tuple[Rule, keras.Variable]]:
        """The steps of moving statistics, which `apply` normalizes along with the gradients."""
        pairs = zip(self.rules, self.state, strict=self.built)
        return [(rule, state[0]) for rule, state in pairs if rule.is_moving_statistic]

    def apply(self, grads: Sequence[Tensor], trainable_variables: Any = None) -> None:
        if trainable_variables is not None:
            trainable_variables = list(trainable_variables)
            self.build(trainable_variables)
        known = self._plan.variables
        variables = known if trainable_variables is None else trainable_variables
        if strangers := {id(each) for each in variables} - {id(each) for each in known}:
            raise ValueError(
                f"{len(strangers)} weights did not train when this optimizer was loaded. To train "
                "them, compile with one of Keras's optimizers."
            )
        if self.summed and self.batch_size is None:
            raise ValueError(
                "This network's updaters take the sum of a batch's gradients. Get the loss from "
                "the model's compute_loss, or set optimizer.batch_size before each step."
            )
        rules = [self.rules[self._row(variable)] for variable in variables]
        grads = [
            None if gradient is None else self._from_data(rule, gradient, variable)
            for rule, gradient, variable in zip(rules, grads, variables, strict=True)
        ]
        steps = self.statistic_steps
        rules += [rule for rule, _ in steps]
        grads = normalize(rules, grads + [ops.convert_to_tensor(step) for _, step in steps])
        for (_, step), normalized in zip(steps, grads[len(variables) :], strict=True):
            step.assign(normalized)
        super().apply(grads[: len(variables)], variables)
        self.batch_size = None

    def stateless_apply(
        self, optimizer_variables: Any, grads: Any, trainable_variables: Any
    ) -> tuple[list[Tensor], list[Tensor]]:
        # Keras's own would refuse a model in which layers were frozen after loading.
        variables = [variable for variable in self._plan.variables if variable.trainable]
        if len(variables) != len(trainable_variables):
            raise ValueError(
                "Some weights did not train when this optimizer was loaded. To train them, "
                "compile with one of Keras's optimizers."
            )
        values = [*trainable_variables, *optimizer_variables]
        mapping = list(zip([*variables, *self.variables], values, strict=True))
        with keras.StatelessScope(mapping) as scope:
            self.apply(grads, variables)
        return (
            [scope.get_current_value(variable) for variable in variables],
            [scope.get_current_value(variable) for variable in self.variables],
        )

    def _from_data(self, rule: Rule, gradient: Tensor, variable: keras.Variable) -> Tensor:
        """The gradient without its regularizer's share, which DL4J adds later."""
        # This makes TensorFlow's sparse gradient of an embedding dense: DL4J updates every row.
        gradient = ops.reshape(gradient, variable.shape)
        if rule.parameter.dilation:  # the gaps are no parameters
            cells = rule.parameter.to_keras(np.ones(rule.parameter.size, variable.dtype))
            gradient = gradient * ops.convert_to_tensor(cells)
        l1, l2 = rule.scored
        if l1 or l2:
            value = ops.stop_gradient(variable)
            share = l2 * value + l1 * ops.where(value == 0, ABS_SLOPE_AT_ZERO, ops.sign(value))
            # What rounding leaves of the share must not pass for a gradient, and be scaled up.
            noise = 4 * float(np.finfo("float32").eps) * ops.abs(share)
            gradient = ops.where(ops.abs(gradient - share) <= noise, 0.0, gradient - share)
        gradient = gradient if rule.gain == 1 else rule.gain * gradient
        return gradient * ops.cast(self.batch_size, variable.dtype) if self.summed else gradient

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        row = self._row(variable)
        rule, state, value = self.rules[row], self.state[row], ops.stop_gradient(variable)
        dtype = value.dtype
        rate, reference = ops.cast(learning_rate, dtype), self._plan.reference
        if rule.rate != reference:
            unscaled = ops.convert_to_tensor(self._now(reference, dtype), dtype)
            rate = self._now(rule.rate, dtype) * ops.where(unscaled == 0, 1.0, rate / unscaled)

        late = []
        for kind, amount in rule.penalties:
            term = self._now(amount, dtype) * (ops.sign(value) if kind == "l1" else value)
            if kind in ("l1", "l2") and not self.penalties_last:
                gradient = gradient + term
            else:
                late.append(rate * term if kind == "decay_by_rate" else term)
        step, *new_state = UPDATERS[rule.updater].step(
            gradient,
            rate,
            ops.cast(self.iterations + 1, dtype),
            *(ops.convert_to_tensor(each) for each in state),
            *(self._now(each, dtype) for each in rule.settings),
        )
        step = sum(late, step)
        if self.divided:
            step = step / ops.cast(self.batch_size, dtype)
        for each, new in zip(state, new_state, strict=True):
            self.assign(each, new)
        self.assign(variable, rule.constrain(value - step))

    def _row(self, variable: Any) -> int:
        return self._plan.rows[self._get_variable_index(variable)]

    def _now(self, amount: Amount, dtype: str) -> Tensor:
        if not isinstance(amount, dict):
            return amount
        count = self.epochs if amount["by_epoch"] else self.iterations
        return ops.cast(DL4JSchedule(amount["kind"], amount["arguments"])(count), dtype)

    def get_config(self) -> dict[str, Any]:
        rules = self.rules
        if self.built:  # it will be built again for the layers that are not frozen by now
            kept = [place for place, each in enumerate(self._plan.variables) if each.trainable]
            places: dict[int | None, int] = {old: new for new, old in enumerate(kept)}
            rules = [replace(rule, place=places.get(rule.place)) for rule in rules]
        names = ("penalties_last", "summed", "divided")
        return {
            **super().get_config(),
            "rules": [_changed_fields(rule) for rule in rules],
            "reference": self._plan.reference,
            **{name: getattr(self, name) for name in names},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        saved = keras.saving.deserialize_keras_object(config["rules"])
        rules = [Rule(**{**each, "parameter": Parameter(**each["parameter"])}) for each in saved]
        return super().from_config({**config, "rules": rules}, custom_objects)


def _changed_fields(described: Any) -> dict[str, Any]:
    """A dataclass as a dict, without the fields that have their default."""
    values = ((each, getattr(described, each.name)) for each in fields(described))
    return {
        each.name: _changed_fields(value) if is_dataclass(value) else value
        for each, value in values
        if value != each.default
    }
