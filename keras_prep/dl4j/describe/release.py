"""Which DL4J releases can have written a file. The file does not say, but it leaves traces."""

from collections.abc import Iterator
from dataclasses import dataclass

from keras_prep.dl4j.describe.config import Config
from keras_prep.dl4j.describe.network import Network
from keras_prep.dl4j.describe.quirks import Difference, Fault
from keras_prep.dl4j.errors import MissingFactError
from keras_prep.dl4j.read.arrays import Header

RELEASES = (
    *("0.5.0", "0.6.0", "0.7.0", "0.7.1", "0.7.2", "0.8.0", "0.9.0", "0.9.1"),
    *(f"1.0.0-{name}" for name in ("alpha", "beta", "beta2", "beta3", "beta4", "beta5", "beta6")),
    *(f"1.0.0-{name}" for name in ("beta7", "M1", "M1.1", "M2", "M2.1")),
)

_RECURRENT = ("LSTM", "GravesLSTM", "SimpleRnn", "RnnOutputLayer", "Convolution1DLayer")
_IMAGE = ("ConvolutionLayer", "SubsamplingLayer", "Subsampling1DLayer", "Deconvolution2D")
_WEIGHTED = ("DenseLayer", "OutputLayer", "ConvolutionLayer", *_RECURRENT)
_SETTINGS = ("NeuralNetConfiguration", "layerConf")
_NETWORKS = ("MultiLayerNetwork", "ComputationGraph")
# A field, the releases that wrote it, and the classes that had it then and only then.
_FIELDS = (
    ("redistributeParams", "0.5.0", "0.5.0", ()),
    ("customLossFunction", "0.5.0", "0.6.0", ("OutputLayer", "RnnOutputLayer")),
    ("activationFunction", "0.5.0", "0.7.1", _WEIGHTED),
    ("biasL1", "0.5.0", "0.7.2", _WEIGHTED),
    ("leakyreluAlpha", "0.5.0", "0.9.1", _SETTINGS),
    ("cacheMode", "0.9.0", "M2.1", ()),
    ("l1ByParam", "0.5.0", "beta", _SETTINGS),
    ("legacyBatchScaledL2", "beta3", "beta3", _NETWORKS),
    ("dataType", "beta4", "M2.1", ()),
    ("avgPoolIncludePadInDivisor", "beta5", "M2.1", ("SubsamplingLayer", "Subsampling1DLayer")),
    ("helperAllowFallback", "beta5", "M2.1", ("LSTM", "GravesLSTM")),
    ("rnnDataFormat", "beta7", "M2.1", _RECURRENT),
    ("cnn2dDataFormat", "beta7", "M2.1", _IMAGE),
    ("timeDistributedFormat", "beta7", "M2.1", ("DenseLayer", "OutputLayer")),
    ("mergeAxis", "M1", "M2.1", ()),
)


@dataclass(frozen=True)
class Release:
    """The releases that can have written a file."""

    candidates: tuple[str, ...]

    @classmethod
    def of(cls, network: Network, header: Header | None, stated: str | None) -> "Release":
        """The releases that fit a file's traces, narrowed to the one that the user states."""
        candidates: tuple[str, ...] = RELEASES
        for fitting in _traces(network, header):
            # In a file that was edited by hand, the earlier and surer trace wins.
            candidates = tuple(name for name in candidates if name in fitting) or candidates
        if stated is None:
            return cls(candidates)
        if _full_name(str(stated)) not in candidates:
            raise ValueError(
                f"dl4j_version is {stated!r}, but this file is from one of {', '.join(candidates)}."
            )
        return cls((_full_name(str(stated)),))

    def has(self, quirk: Difference) -> bool:
        """Whether the release that wrote the file has a quirk. Asks if that is unknown."""
        return self._is_among(_between(quirk.first, quirk.last), _sentence(quirk))

    def refuse(self, fault: Fault) -> None:
        """Raise a `ValueError` if the release that wrote the file has a fault."""
        if self.has(fault):
            raise ValueError(f"It has no result that can be reproduced: {_sentence(fault)}.")

    def is_before(self, release: str, change: str) -> bool:
        """Whether the file predates the release that made `change`. Asks if that is unknown."""
        earlier = RELEASES[: RELEASES.index(release)]
        return self._is_among(earlier, f"DL4J {release} changed {change}")

    def _is_among(self, releases: tuple[str, ...], reason: str) -> bool:
        answers = {name in releases for name in self.candidates}
        if len(answers) > 1:
            raise MissingFactError(
                f"{reason}, and the file does not say which version saved it. Pass dl4j_version, "
                f"one of {', '.join(self.candidates)}.",
                "dl4j_version",
            )
        return answers.pop()


LATEST = Release(RELEASES[-1:])


def _traces(network: Network, header: Header | None) -> Iterator[tuple[str, ...]]:
    """For each trace in the file, the releases that leave it."""
    if header is not None:
        modern = _between("M2.1" if len(header.shape) == 1 else "beta4", "M2.1")
        formats = {"LONG_SHAPE": _between("beta2", "beta3"), "MIXED_DATA_TYPES": modern}
        yield formats.get(header.allocation_mode, _between("0.5.0", "beta"))
    parts = [part for part in network.parts() if part.library_kind]
    objects = [network.settings, *(vertex.settings for vertex in network.vertices), *parts]
    for field, first, last, kinds in _FIELDS:
        if any(field in each.fields for each in objects if not kinds or each.kind in kinds):
            yield _between(first, last)
    for field, first, last, kinds in _FIELDS:
        if any(e.fields and e.kind in kinds and field not in e.fields for e in objects):
            yield tuple(name for name in RELEASES if name not in _between(first, last))
    for part in parts:
        yield _between("beta", "M2.1") if "@class" in part.fields else _between("0.5.0", "alpha")
        if part.kind.startswith("Convolution1D") and _is_from_later_builder(part):
            yield _between("M1", "M2.1")


def _is_from_later_builder(convolution: Config) -> bool:
    """From M1 the format may be null, and a size may be repeated where beta7 wrote 1."""
    unused = (convolution.fields.get(key) for key in ("kernelSize", "stride"))
    repeated = any(isinstance(pair, list) and pair[1:] != [1] for pair in unused)
    return repeated or not convolution.has("rnnDataFormat")


def _full_name(name: str) -> str:
    if name.startswith("0."):
        return name if name.count(".") > 1 else f"{name}.0"
    return f"1.0.0-{name.removeprefix('1.0.0-')}"


def _between(first: str, last: str) -> tuple[str, ...]:
    return RELEASES[RELEASES.index(_full_name(first)) : RELEASES.index(_full_name(last)) + 1]


def _sentence(quirk: Difference) -> str:
    first, last = _full_name(quirk.first), _full_name(quirk.last)
    span = (
        last if first == last else f"up to {last}" if first == RELEASES[0] else f"{first} to {last}"
    )
    return f"DL4J {span} {quirk.behaviour}"
