"""What each kind of layer needs of its input, so that a network's input shape can be worked out.

Each function gets a layer's fields and what later layers need of its output. None is "unknown".
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from keras_prep.dl4j.describe.config import MAX_INTEGER, Config
from keras_prep.dl4j.describe.layouts import channel_axis, image_shape, prelu_shape, spatial_rank
from keras_prep.typing import Shape


@dataclass(frozen=True)
class InputLayout:
    """What is known of an array in DL4J's layout.

    Attributes:
        shape: The sizes after the batch axis, with `None` for any size.
        channel_axis: The axis of the features or channels, where the batch axis is 0.
        token_ids: Whether the array is a (batch, time) sequence of ids.
        any_rank: Whether nothing but the number of channels is known.
    """

    shape: Shape
    channel_axis: int | None = 1
    token_ids: bool = False
    any_rank: bool = False

    @classmethod
    def with_channels(cls, rank: int, axis: int, size: int | None) -> "InputLayout":
        """An array of `rank` axes, of which `axis` has `size` and the others any size."""
        return cls(tuple(size if i == axis else None for i in range(1, rank)), axis)

    @property
    def channels(self) -> int | None:
        return self.shape[self.channel_axis - 1] if self.channel_axis and self.shape else None

    def resized(self, channels: int | None) -> "InputLayout":
        """The same rank and channel axis, with these channels and any other sizes."""
        resized = InputLayout.with_channels(len(self.shape) + 1, self.channel_axis or 1, channels)
        return replace(resized, any_rank=self.any_rank)


Need = InputLayout | None
Takes = Callable[[Config, Need], Need]


def combine(first: Need, second: Need) -> Need:
    """What two readers of one array need together."""
    if first is None or second is None:
        return first or second
    if len(first.shape) != len(second.shape):
        return second if first.any_rank else first
    shape = tuple(a or b for a, b in zip(first.shape, second.shape, strict=True))
    return replace(first, shape=shape, token_ids=first.token_ids or second.token_ids)


def _inputs(config: Config) -> int | None:
    return config.integer("nin", 0) or None


def _channels(after: Need) -> int | None:
    return None if after is None else after.channels


def _sequence(config: Config, features: int | None) -> InputLayout:
    return InputLayout.with_channels(3, channel_axis(config, 3), features)


def _shaped(config: Config, channels: int | None, *space: int | None) -> InputLayout:
    if channel_axis(config, 3) == 1:
        return InputLayout((channels, *space))
    return InputLayout((*space, channels), len(space) + 1)


def rows(config: Config, after: Need) -> Need:
    """The default: a matrix with `nin` columns, or without that field what comes after."""
    return InputLayout((_inputs(config),)) if _inputs(config) else after


def same(config: Config, after: Need) -> Need:
    return after


def anything(config: Config, after: Need) -> Need:
    return None


def other_width(config: Config, after: Need) -> Need:
    return None if after is None else after.resized(None)


def normalized(config: Config, after: Need) -> Need:
    return None if after is None else combine(after, after.resized(_inputs(config)))


def one_id(config: Config, after: Need) -> Need:
    return InputLayout((1,))


def ids(config: Config, after: Need) -> Need:
    fixed = not config.flag("inferInputLength", False)
    return InputLayout((config.size("inputLength") if fixed else None,), None, token_ids=True)


def slopes(config: Config, after: Need) -> Need:
    own = InputLayout(prelu_shape(config))
    return combine(after, own) if own.shape else None


def sequence(config: Config, after: Need) -> Need:
    return _sequence(config, _inputs(config))


def sequence_to_fold(config: Config, after: Need) -> Need:
    return _sequence(config, _channels(after))


def any_sequence(config: Config, after: Need) -> Need:
    fits = after is not None and len(after.shape) == 2
    return after if fits else _sequence(config, _channels(after))


def sequence_to_flatten(config: Config, after: Need) -> Need:
    steps = abs(config.integer("tsLength", minimum=-MAX_INTEGER))
    return InputLayout((config.size("depth"), steps or None))


def one_step(config: Config, after: Need) -> Need:
    if after is not None and len(after.shape) == 2:
        return InputLayout((after.shape[channel_axis(config, 3) - 1],))
    return InputLayout((_channels(after),))


def permuted(config: Config, after: Need) -> Need:
    indices = config.integers("permutationIndices")
    if 0 in indices[1:]:
        return None
    order = [axis for axis in indices if axis]
    if after is not None and after.any_rank:
        after = InputLayout.with_channels(len(order) + 1, 1, after.channels)
    if after is None or sorted(order) != list(range(1, len(after.shape) + 1)):
        return None
    shape = tuple(size for _, size in sorted(zip(order, after.shape, strict=True)))
    return InputLayout(shape, after.channel_axis and order[after.channel_axis - 1])


def image(config: Config, after: Need) -> Need:
    """Channels, and as many spatial axes as the class's name says."""
    rank, size = spatial_rank(config) + 2, _inputs(config)
    if not size and after is not None and len(after.shape) == rank - 1:
        return after.resized(after.channels)
    if not size and after is not None and after.any_rank:
        # Global pooling keeps axis 1, which is the channels only if they come first.
        size = after.channels if channel_axis(config, rank) == 1 else None
    return InputLayout.with_channels(rank, channel_axis(config, rank), size)


def image_to_deepen(config: Config, after: Need) -> Need:
    deep = _channels(after) if after is not None and len(after.shape) != 1 else None
    return _shaped(config, (deep or 0) // config.size("blockSize") ** 2 or None, None, None)


def sized_image(config: Config, after: Need) -> Need:
    sizes = config.integers("inputSize", spatial_rank(config), minimum=1)
    return _shaped(config, _inputs(config), *sizes)


def image_to_flatten(config: Config, after: Need) -> Need:
    return _shaped(config, *(n or None for n in image_shape(config)))


def frame(config: Config, after: Need) -> Need:
    return InputLayout(tuple(n or None for n in image_shape(config)))


def flat_image(config: Config, after: Need) -> Need:
    return InputLayout((math.prod(image_shape(config)) or None,))


def flat_frames(config: Config, after: Need) -> Need:
    return _sequence(config, math.prod(image_shape(config)) or None)


def image_for_capsules(config: Config, after: Need) -> Need:
    return InputLayout((config.size("inputChannels"), None, None))


def capsules(config: Config, after: Need) -> Need:
    return InputLayout((config.size("inputCapsules"), config.size("inputCapsuleDimensions")))


def attended(config: Config, after: Need) -> Need:
    widths = {config.integer(f"nin{name}", 0) for name in ("Queries", "Keys", "Values")}
    return _sequence(config, (widths.pop() or None) if len(widths) == 1 else None)


def stated_shape(config: Config, after: Need) -> Need:
    shape = config.integers("inputShape", minimum=-1)
    shape = shape[1:] if config.flag("hasMiniBatchDimension", False) else shape
    return InputLayout(tuple(n if n > 0 else None for n in shape), None)


def pooled(config: Config, after: Need) -> Need:
    if not config.has("poolingDimensions"):
        return InputLayout((_channels(after),), any_rank=True)
    layouts = {(2,): (3, 1), (2, 3): (4, 1), (1, 2): (4, 3), (2, 3, 4): (5, 1)}
    layout = layouts.get(config.integers("poolingDimensions"))
    return None if layout is None else InputLayout.with_channels(*layout, _channels(after))
