"""Where a layer expects its channels, and how its window moves."""

from dataclasses import dataclass, replace

from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.counterparts import CONVOLUTION_MODES
from keras_prep.typing import Shape

MAX_WINDOW = 2**16

_FORMAT_FIELDS = (
    "rnnDataFormat",
    "outputFormat",
    "dataFormat",
    "cnn2dDataFormat",
    "cnn2DFormat",
    "format",
)
_FORMATS = ("NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC")


def channel_axis(config: Config, rank: int) -> int:
    """Read whichever format field a class has. Without one, channels come first."""
    if config.has("ncdhw"):
        return 1 if config.flag("ncdhw") else rank - 1
    for key in _FORMAT_FIELDS:
        if key in config.fields:
            return rank - 1 if config.choice(key, _FORMATS, "NCW").endswith("C") else 1
    return 1


def spatial_rank(config: Config) -> int:
    """The number of spatial axes of a convolution, pooling or resizing layer."""
    return 1 if "1D" in config.kind else 3 if "3D" in config.kind else 2


def image_shape(config: Config) -> tuple[int, ...]:
    """The (channels, *space) that a preprocessor states. Zeros stand for any size."""
    space = ("inputDepth", "inputHeight", "inputWidth")[-spatial_rank(config) :]
    return tuple(config.integer(key) for key in ("numChannels", *space))


def prelu_shape(config: Config) -> Shape:
    """The shape of one example that a `PReLULayer` states, with None where slopes are shared."""
    shared = config.integers("sharedAxes", minimum=1) if config.has("sharedAxes") else ()
    sizes = config.integers("inputShape", minimum=1)
    if max(shared, default=0) > len(sizes):
        config.reject("sharedAxes", "a list of the input's axes")
    return tuple(None if axis in shared else size for axis, size in enumerate(sizes, 1))


@dataclass(frozen=True)
class Window:
    """The geometry of a convolution or pooling layer, with one entry per spatial axis."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]  # on both sides; zero unless the mode is "valid"
    mode: str  # Keras's "valid", "same" or "causal"

    @classmethod
    def of(cls, config: Config) -> "Window":
        rank = spatial_rank(config)
        may_be_causal = config.kind.startswith("Convolution1D")
        modes = [mode for mode in CONVOLUTION_MODES if mode != "Causal" or may_be_causal]
        mode = CONVOLUTION_MODES[config.choice("convolutionMode", modes, "Truncate")]
        window = cls(
            config.integers("kernelSize", rank, minimum=1),
            config.integers("stride", rank, minimum=1),
            config.integers("dilation", rank, 1, minimum=1),
            config.integers("padding", rank) if mode == "valid" else (0,) * rank,
            mode,
        )
        if max(*window.extent, *window.strides, *window.padding) > MAX_WINDOW:
            raise ValueError(f"Its window, stride or padding is over the limit of {MAX_WINDOW}.")
        return window

    def unpadded(self) -> "Window":
        return replace(self, padding=(0,) * self.rank, mode="valid")

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def extent(self) -> tuple[int, ...]:
        """The cells that the window spans, dilation included."""
        return tuple((n - 1) * gap + 1 for n, gap in zip(self.size, self.dilation, strict=True))

    @property
    def has_slack(self) -> bool:
        """Whether the Same mode's padding can be negative, which Keras's never is."""
        pairs = zip(self.strides, self.extent, strict=True)
        return self.mode == "same" and any(stride > extent + 1 for stride, extent in pairs)

    @property
    def dilated(self) -> bool:
        return self.extent != self.size
