"""All that DL4J computes or stores in one way in some releases, and in another way in others.

The ranges come from running every release (see `tests/oracle/releases`). 0.9.0 can no longer be
installed, and no range starts or ends between 0.8.0 and 0.9.1.
"""

from enum import Enum


class Difference(Enum):
    """The first and the last release with a behaviour, and what those releases do."""

    def __init__(self, first: str, last: str, behaviour: str) -> None:
        self.first = first
        self.last = last
        self.behaviour = behaviour


class Quirk(Difference):
    """A difference that a loaded network follows."""

    NO_VISIBLE_BIAS = "0.5.0", "0.7.0", "stores no visible bias for an AutoEncoder"
    SAVED_LEAK = "0.5.0", "0.7.1", "takes a dense layer's leaky slope from `leakyreluAlpha`"
    MASK_ENDS_AT_RNN = "0.5.0", "0.7.2", "applies a mask only before the first recurrent layer"
    ZERO_PADDED_MAX = "0.5.0", "0.9.1", "pads max pooling with zeros"
    REVERSAL_KEEPS_PADDING = "alpha", "alpha", "leaves masked steps as they are when it reverses"
    EPSILON_IN_VARIANCE = "0.5.0", "beta", "stores a batch's variance with epsilon added"
    FLAT_IMAGE_MASK = "0.5.0", "beta", "takes a (batch, time) mask for an image"
    PADDED_3D_AVERAGE = "0.5.0", "beta", "counts explicit padding in 3D average pooling"
    OLD_DEPTHWISE_KERNEL = "0.5.0", "beta2", "stores depthwise kernels with the channels first"
    LAST_STEP_IGNORES_MASK = "0.5.0", "beta3", "ignores the mask in LastTimeStep around an LSTM"
    SIMPLE_RNN_KEEPS_STATE = "0.5.0", "beta6", "runs a SimpleRnn through masked steps"
    UNROUTED_CAPSULES = "beta4", "beta5", "gives every vote of a CapsuleLayer a weight of one"
    UNCENTRED_MASK_WINDOW = "beta2", "beta4", "pads an image's mask at the end alone in Same mode"
    OLD_1D_KERNEL = "0.5.0", "beta7", "stores 1D kernels with the channels first"
    ROW_MAJOR_PATCHES = "0.5.0", "beta7", "numbers the windows of a LocallyConnected2D row by row"
    FROZEN_LAYERS_KEEP_STATE = "0.5.0", "beta", "stores an updater's state for frozen layers too"
    UNNORMALIZED_STATISTICS = "0.5.0", "beta2", "keeps gradient normalization off moving statistics"
    PENALTIES_AFTER_UPDATER = "0.5.0", "beta3", "adds L1 and L2 to the step, not to the gradient"
    DOUBLED_GRADIENT = "M2", "M2.1", "doubles the gradient in each layer that SameDiff defines"


class Fault(Difference):
    """A difference whose result is meaningless or depends on the hardware, and is refused."""

    RRELU_IS_RELU = "0.7.2", "0.7.2", "trains RReLU with a slope but predicts without one"
    RESHAPE_BY_MEMORY = "0.9.0", "0.9.1", "reshapes in whichever order the array lies in memory"
    UNSHRUNK_MASK = "0.5.0", "beta", "leaves a mask at its old length when a window shortens time"
    MISPLACED_NORMS = "0.5.0", "beta7", "divides by the wrong norms unless they span whole examples"
    FLAT_SOFTMAX = "0.5.0", "beta2", "mixes up the axes in a softmax of a sequence or an image"
    MIXED_UP_SCALING = "beta", "beta3", "mixes up examples when it scales or shifts a convolution"
    MIXED_UP_SLOPES = "beta2", "beta3", "mixes up PReLU's slopes when they span several axes"
    MIXED_UP_BLOCKS = "alpha", "alpha", "mixes up the axes in a SpaceToBatchLayer"
    MISPLACED_BIAS = "beta2", "beta5", "adds a locally connected layer's bias along the wrong axis"
    SHIFTED_DECONVOLUTION = "beta3", "beta5", "crops a strided Same deconvolution wrongly"
    UNSURE_AVERAGE = (
        "beta4",
        "M1",
        "counts the padding in average pooling, except with oneDNN, which it uses on most CPUs. If "
        "it ran on one, set `avgPoolIncludePadInDivisor` to false in the file's JSON",
    )
    UNSURE_SAME_DILATION = "beta4", "beta5", "pads a dilated Same convolution wrongly with oneDNN"
    UNSURE_POOL_DILATION = "beta4", "beta7", "ignores a pooling layer's dilation with oneDNN"
    UNSURE_STEP_NORM = "beta6", "beta7", "mixes up a sequence's values in oneDNN's normalization"
