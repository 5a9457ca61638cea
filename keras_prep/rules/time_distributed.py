"""`TimeDistributed`, whose layer sees each step as a row, and each padded step as an empty row."""

from typing import Any

from keras import layers, ops

from keras_prep.internals.layers import accepts, sublayers
from keras_prep.padded.signals import NoRule
from keras_prep.padded.tensor import Padded, Rows, unless_all_true
from keras_prep.padded.timeline import Resize
from keras_prep.rules.base import Rule, register


@register(layers.TimeDistributed)
class TimeDistributed(Rule):
    needs_front = False
    is_verified = True

    def run(self, inputs: Padded, training: bool | None = None, mask: Any = None) -> Any:
        x, inner = inputs, self.layer.layer
        if x.rows_axis or x.axes[1] is None:
            raise NoRule
        kwargs = {"training": training} if accepts(inner, "training") else {}
        mask = mask if accepts(inner, "mask") else None
        if self._sees_the_batch(training):
            return self._step_by_step(x, unless_all_true(mask), kwargs)
        if type(inner) is layers.Dense and x.ndim > 2:  # As it is, so that it can use the table.
            return self.site.dispatch(inner, (x,), kwargs).alias()

        def folded(z: Padded) -> Padded:
            rows, steps, *rest = z.sizes
            axes = (Rows((*x.rows.folded, x.timeline(1))), *z.axes[2:])
            return z.derive(ops.reshape(z.values, (rows * steps, *rest)), axes, z.fill)

        if mask is not None:
            kwargs["mask"] = folded(self.as_padded(mask))
        y = self.site.dispatch(inner, (folded(x),), kwargs)
        values = ops.reshape(y.values, (*x.sizes[:2], *y.sizes[1:]))
        return x.derive(values, (*x.axes[:2], *y.axes[1:]), y.fill)

    def _sees_the_batch(self, training: bool | None) -> bool:
        """Whether it holds statistics or a penalty, which Keras takes for each step."""
        parts = sublayers(self.layer.layer)
        normalizes = any(isinstance(p, layers.BatchNormalization) and p.trainable for p in parts)
        return bool(training and normalizes) or any(p.activity_regularizer for p in parts[1:])

    def _step_by_step(self, x: Padded, mask: Any, kwargs: dict[str, Any]) -> Any:
        self.site.require_front()
        steps = x.shape[1]
        if not isinstance(steps, int) or x.time_axes != (1,):
            raise NoRule
        outputs = []
        for i in range(steps):
            origins = frozenset([x.timeline(1).resized(Resize(offset=-i))])

            def step(z: Padded, i: int = i, origins: Any = origins) -> Padded:
                return Padded(
                    self.batch,
                    z.axes[:1] + z.axes[2:],
                    z.values[:, i],
                    None,
                    z.fill,
                    origins,
                    z.sources,
                )

            given = kwargs if mask is None else {**kwargs, "mask": step(mask)}
            outputs.append(self.site.dispatch(self.layer.layer, (step(x),), given))
        return x.derive(
            ops.stack([y.values for y in outputs], 1), (*x.axes[:2], *outputs[0].axes[1:])
        )
