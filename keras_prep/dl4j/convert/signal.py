"""What flows between converters."""

from dataclasses import dataclass, replace

from keras_prep.typing import Shape, Tensor


@dataclass(frozen=True, eq=False)
class Signal:
    """One of DL4J's arrays, held as a Keras tensor whose axes may be in another order.

    Tensors are transposed only when a layer needs it, so a network stays channels last from its
    first layer to its last.

    Attributes:
        tensor: The `KerasTensor`.
        axes: For each axis of the tensor, which of DL4J's axes it is.
        channel_axis: Which of DL4J's axes holds the features or channels, if that is known.
        mask: DL4J's mask, as ones and zeros of shape (batch, time, 1), or (rows, 1) if time is
            folded into the batch.
        folded: Whether DL4J has folded time into the batch while the tensor, and its mask, are
            still (batch, time, features). Layers that work row by row see no difference.
    """

    tensor: Tensor
    axes: tuple[int, ...]
    channel_axis: int | None = None
    mask: Tensor = None
    folded: bool = False

    @classmethod
    def of(cls, tensor: Tensor, channel_axis: int | None = None, mask: Tensor = None) -> "Signal":
        """Wrap a tensor that has `channel_axis` last, or else is in DL4J's order."""
        rank = len(tensor.shape)
        return cls(tensor, axis_order(rank, channel_axis), channel_axis, mask)

    @property
    def shape(self) -> Shape:
        """The shape of DL4J's array."""
        if self.folded:
            return (None, self.tensor.shape[-1])
        return tuple(self.tensor.shape[self.axes.index(axis)] for axis in range(len(self.axes)))

    @property
    def rank(self) -> int:
        """The rank of DL4J's array."""
        return len(self.shape)

    def with_mask(self, mask: Tensor) -> "Signal":
        return replace(self, mask=mask)


def time_position(x: Signal) -> int | None:
    """The tensor's time axis, if it is a sequence."""
    return x.axes.index(1 if x.channel_axis == 2 else 2) if x.rank == 3 else None


def axis_order(rank: int, last: int | None) -> tuple[int, ...]:
    """The axes in order, but for `last`."""
    return tuple(sorted(range(rank), key=lambda axis: axis == last))
