"""DL4J's updaters and their state as one optimizer."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import keras

from keras_prep.dl4j.convert import regularization
from keras_prep.dl4j.convert.conversion import Conversion, Part, Slot
from keras_prep.dl4j.convert.differences import BIAS_MISPLACED
from keras_prep.dl4j.convert.gains import gradient_gains
from keras_prep.dl4j.convert.schedules import is_comparable, scheduled, under_policy
from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.parameters import Parameter
from keras_prep.dl4j.describe.quirks import Quirk
from keras_prep.dl4j.layers.schedule import DL4JSchedule
from keras_prep.dl4j.read.arrays import Parameters
from keras_prep.dl4j.training.optimizer import DL4JOptimizer
from keras_prep.dl4j.training.rule import NORMALIZATIONS, Amount, Rule
from keras_prep.dl4j.training.state import read_state, state_size
from keras_prep.dl4j.training.updaters import UPDATERS

_OLD_FIELDS = {"adamMeanDecay": "beta1", "adamVarDecay": "beta2"}
_OLD_FIELDS |= {key: key for key in ("learningRate", "momentum", "rho", "rmsDecay", "epsilon")}
_KINDS = {kind.lower(): kind for kind in UPDATERS} | {"none": "NoOp"}
_NO_UPDATER = Config("NoOp", {})
_SCHEDULES = {"learningRate": "learningRateSchedule", "momentum": "momentumISchedule"}


def keras_optimizer(conversion: Conversion, model: keras.Model) -> DL4JOptimizer:
    """The optimizer for the model's trainable variables."""
    rules = list(_rules(conversion, model))
    rates = (rule.rate for rule in rules if rule.place is not None and rule.rate)
    reference = rate = next(rates, 1.0)
    settings = conversion.network.settings
    if isinstance(reference, dict):
        rate = DL4JSchedule(reference["kind"], reference["arguments"])
        if reference["by_epoch"]:  # Keras's schedules count steps only
            reference = rate = float(rate(settings.integer("epochCount", 0)))

    old = bool(rules) and conversion.release.has(Quirk.PENALTIES_AFTER_UPDATER)
    averaged = not rules or any(
        part.settings.flag("miniBatch", True) for part in conversion.trained.values()
    )
    divided = old and averaged and settings.flag("legacyBatchScaledL2", True)
    return DL4JOptimizer(rules, rate, reference, old, divided or not averaged, divided)


def resume(conversion: Conversion, optimizer: DL4JOptimizer, stored: Parameters | None) -> None:
    """Give a built optimizer the file's counts, and its updater state if it has one."""
    optimizer.iterations.assign(conversion.network.settings.integer("iterationCount", 0))
    optimizer.epochs.assign(conversion.network.settings.integer("epochCount", 0))
    if stored is None:
        return
    if stored.count == state_size(optimizer):
        read_state(optimizer, stored)
    else:
        conversion.note("the updater's state is left out, as it does not fit the updaters")


def _rules(conversion: Conversion, model: keras.Model) -> Iterator[Rule]:
    places = {id(variable): place for place, variable in enumerate(model.trainable_variables)}
    blocks, gains = _blocks(conversion), gradient_gains(conversion)
    for slot in conversion.slots:
        place = places.pop(id(slot.variable), None)
        if place is not None:
            yield replace(
                _rule(slot, place, blocks.get(slot)), gain=gains.get(slot.owner.name, 1.0)
            )
        elif _is_normalized_statistic(slot):
            yield _rule(slot, None, None)
        elif slot in blocks and UPDATERS[kind := _kind(slot)].state:
            # It does not train, but its state goes back to DL4J with the rest.
            flat = Parameter(slot.parameter.name, "", (slot.parameter.size,))
            name, settings = slot.owner.name, _settings(slot)
            yield Rule(name, flat, flat.shape, None, blocks[slot], kind, 0.0, settings)

    for layer, owner in conversion.trained.items():
        for index, variable in enumerate(layer.weights):
            if (place := places.pop(id(variable), None)) is not None:
                owner.note("weights that a converter computed start without the updater's state")
                parameter = Parameter(f"v{place}", "", tuple(variable.shape))
                yield _rule(Slot(owner, parameter, 0, layer, index), place, None)


def _is_normalized_statistic(slot: Slot) -> bool:
    owner = slot.owner
    return (
        slot.parameter.key.startswith("moving_")
        and slot.layer in owner.conversion.trained
        and owner.config.text("gradientNormalization", "None") != "None"
        and not owner.conversion.release.has(Quirk.UNNORMALIZED_STATISTICS)
    )


def _rule(slot: Slot, place: int | None, block: int | None) -> Rule:
    layer, variable = slot.owner.config, slot.variable
    assert variable is not None
    scored = variable.regularizer
    normalization = layer.choice("gradientNormalization", NORMALIZATIONS, "None")
    if layer.kind == "AttentionVertex" and not normalization.endswith("ParamType"):
        normalization = "None"  # the others need a view of all its gradients, which it lacks
    return Rule(
        slot.owner.name,
        slot.parameter,
        tuple(variable.shape),
        place,
        block,
        _kind(slot),
        _rate(slot),
        _settings(slot),
        normalization,
        layer.number("gradientNormalizationThreshold", 1),
        regularization.penalties_of(slot),
        (scored.l1, 2 * scored.l2) if isinstance(scored, keras.regularizers.L1L2) else (0, 0),
        regularization.constraints_of(slot),
    )


def _blocks(conversion: Conversion) -> dict[Slot, int]:
    """Number the runs of parameters with equal updaters. Empty if the layout cannot be known."""
    slots = conversion.slots
    for slot in slots:
        updater = _updater(slot)
        schedules = [updater.child(key) for key in _SCHEDULES.values() if updater.has(key)]
        if not _known(updater) or not all(map(is_comparable, schedules)):
            return {}
        if slot.owner.config.kind in BIAS_MISPLACED and updater != _updater(slot, "weight"):
            return {}
    if any(isinstance(slot.owner.config.fields.get("updater"), str) for slot in slots) and not any(
        slot.owner.config.has("iupdater") for slot in slots
    ):
        # Before 0.9 each parameter is a block, and a graph's layers are in the order of the JSON.
        order = list(conversion.network.settings.section("vertices").fields)
        slots = sorted(slots, key=lambda slot: order.index(slot.owner.name) if order else 0)
        runs = groupby(slots, lambda slot: (slot.owner.name, slot.parameter.name))
    else:
        runs = groupby(slots, _block_key)
    return {slot: number for number, (_, run) in enumerate(runs) for slot in run}


def _block_key(slot: Slot) -> tuple[Any, ...]:
    pretrained = slot.owner.config.kind in ("AutoEncoder", "VariationalAutoencoder") and (
        slot.parameter.name.startswith(("vb", "d", "pXZ", "pZXLogStd2"))
    )
    old_policy = slot.owner.settings.text("learningRatePolicy", "None"), _old_rate(slot)
    return _updater(slot), pretrained and slot.owner.name, old_policy


def _updater(slot: Slot, kind: str | None = None) -> Config:
    layer, kind = slot.owner.config, kind or regularization.kind_of(slot)
    if kind == "statistic" or _is_hidden(slot.owner):
        return _NO_UPDATER
    if kind == "bias" and layer.has("biasUpdater") and layer.kind != "CenterLossOutputLayer":
        return layer.child("biasUpdater")
    if layer.has("iupdater"):
        return layer.child("iupdater")
    if isinstance(layer.fields.get("updater"), dict):  # the layers that SameDiff defines
        return layer.child("updater")
    # Before 0.9 its settings were fields of the layer.
    fields = {new: layer.fields[old] for old, new in _OLD_FIELDS.items() if layer.has(old)}
    name = layer.text("updater", "Sgd")
    if name in ("ADAM", "RMSPROP") and not layer.has("activationFn"):
        fields.pop("epsilon", None)  # saved, but not used up to 0.7.1
    return Config(name, fields)


def _is_hidden(part: Part) -> bool:
    """Whether a wrapper hides the layer's updater. `FrozenLayerWithBackprop` does not."""
    if not part.frozen or part.conversion.release.has(Quirk.FROZEN_LAYERS_KEEP_STATE):
        return False
    vertices = part.conversion.network.vertices
    return any(each.stops_gradients for each in vertices if each.name == part.name)


def _known(updater: Config) -> str | None:
    return _KINDS.get((updater.library_kind or "").lower())


def _kind(slot: Slot) -> str:
    updater = _updater(slot)
    if _known(updater) is None:
        slot.owner.note(f"Adam replaces the updater {updater.kind}")
    return _known(updater) or "Adam"


def _settings(slot: Slot) -> list[Amount]:
    updater = _updater(slot)
    if slot.owner.config.fields.get("momentumSchedule") or updater.fields.get("momentumSchedule"):
        slot.owner.note("the momentum schedule is left out")
    return [_amount(slot, key, default) for key, default in UPDATERS[_kind(slot)].settings]


def _amount(slot: Slot, key: str, default: float) -> Amount:
    updater = _updater(slot)
    if key in _SCHEDULES and updater.has(_SCHEDULES[key]):
        return scheduled(slot.owner, updater.child(_SCHEDULES[key]), default)
    return updater.number(key, default)


def _rate(slot: Slot) -> Amount:
    kind, rate, settings = _kind(slot), _old_rate(slot), slot.owner.settings
    if kind in ("NoOp", "AdaDelta"):
        return 1.0
    plain = settings.text("learningRatePolicy", "None") == "None"
    # 0.9 saves a rate for each parameter, but reads it only for Nesterovs or under a policy.
    if rate is None or (slot.owner.config.has("iupdater") and plain and kind != "Nesterovs"):
        return _amount(slot, "learningRate", 1e-3)
    return rate if plain else under_policy(slot.owner, rate)


def _old_rate(slot: Slot) -> float | None:
    """The rate that releases before 1.0 saved for each parameter."""
    rates = slot.owner.settings.section("learningRateByParam")
    return rates.number(slot.parameter.name) if rates.has(slot.parameter.name) else None
