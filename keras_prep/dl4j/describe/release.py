"""Which DL4J releases can have written a file. The file does not say, but it leaves traces."""

from dataclasses import dataclass

from keras_prep.dl4j.describe.network import Network
from keras_prep.dl4j.errors import MissingFactError
from keras_prep.dl4j.read.arrays import Header

RELEASES = (
    "0.x",
    *(f"1.0.0-{name}" for name in ("alpha", "beta", "beta2", "beta3", "beta4", "beta5", "beta6")),
    *(f"1.0.0-{name}" for name in ("beta7", "M1", "M1.1", "M2", "M2.1")),
)


@dataclass(frozen=True)
class Release:
    """The releases that can have written a file."""

    candidates: tuple[str, ...]

    @classmethod
    def of(cls, network: Network, header: Header | None, stated: str | None) -> "Release":
        """The releases that fit a file's traces, narrowed to the one that the user states."""
        candidates = _between(*_bounds(network, header))
        if stated is None:
            return cls(candidates)
        text = str(stated)
        name = "0.x" if text.startswith("0.") else f"1.0.0-{text.removeprefix('1.0.0-')}"
        if name not in candidates:
            raise ValueError(
                f"dl4j_version is {stated!r}, but this file is from one of {', '.join(candidates)}."
            )
        return cls((name,))

    def is_before(self, release: str, change: str) -> bool:
        """Whether the file predates the release that made `change`. Asks if that is unknown."""
        answers = {RELEASES.index(name) < RELEASES.index(release) for name in self.candidates}
        if len(answers) > 1:
            raise MissingFactError(
                f"DL4J {release} changed {change}, and the file does not say which version saved "
                f"it. Pass dl4j_version, one of {', '.join(self.candidates)}.",
                "dl4j_version",
            )
        return answers.pop()


LATEST = Release(RELEASES[-1:])


def _bounds(network: Network, header: Header | None) -> tuple[str, str]:
    if header is None:
        return RELEASES[0], RELEASES[-1]
    if header.allocation_mode == "LONG_SHAPE":
        name = "1.0.0-beta3" if "legacyBatchScaledL2" in network.settings.fields else "1.0.0-beta2"
        return name, name
    if header.allocation_mode != "MIXED_DATA_TYPES":
        return "0.x", "1.0.0-beta"
    if len(header.shape) == 1:
        return "1.0.0-M2.1", "1.0.0-M2.1"
    # The rest matters only to Convolution1DLayer, so it is the only witness asked.
    for part in network.parts():
        if part.kind.startswith("Convolution1D"):
            if "rnnDataFormat" not in part.fields:
                return "1.0.0-beta4", "1.0.0-beta6"
            # Later builders may leave the format null, or repeat a size where beta7 wrote 1.
            unused = (part.fields.get(key) for key in ("kernelSize", "stride"))
            repeated = any(isinstance(pair, list) and pair[1:] != [1] for pair in unused)
            if repeated or not part.has("rnnDataFormat"):
                return "1.0.0-M1", "1.0.0-M2.1"
    if any(part.has("rnnDataFormat") for part in network.parts()):
        return "1.0.0-beta7", "1.0.0-M2.1"
    return "1.0.0-beta4", "1.0.0-M2.1"


def _between(first: str, last: str) -> tuple[str, ...]:
    return RELEASES[RELEASES.index(first) : RELEASES.index(last) + 1]
