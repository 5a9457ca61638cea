"""The recurrent jobs that are timed, and their data."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Network:
    """A recurrent layer followed by `Dense(1)`, and the shape of its batches."""

    layer: str = "LSTM"
    sequences: bool = False
    units: int = 128
    batch: int = 64
    steps: int = 256
    features: int = 64
    dropout: float = 0.0
    """The rate for both the inputs and the state."""


@dataclass(frozen=True)
class Workload:
    """A network and what it is fed."""

    network: Network
    fill: float | None = 0.3
    """The share of steps that are real, or None for the PLAID data set."""
    layout: str = "right"
    batches: int = 3
    more_baselines: bool = False
    """Whether to time length bucketing and `torch.nn.LSTM` as well."""
    small: bool = False
    """Whether overhead outweighs arithmetic, so that `jit_compile` matters to keras_prep too."""


REFERENCE = Network()
SWEEP = {"10% fill": 0.1, "LSTM": 0.3, "50% fill": 0.5, "No padding": 1.0}
_LARGE = Network(units=512, batch=32, steps=64)

WORKLOADS = {
    "LSTM": Workload(REFERENCE, batches=6, more_baselines=True),
    "LSTM, sequences": Workload(Network(sequences=True)),
    "GRU": Workload(Network("GRU")),
    "GRU, sequences": Workload(Network("GRU", sequences=True)),
    "SimpleRNN": Workload(Network("SimpleRNN"), batches=12),
    "SimpleRNN, sequences": Workload(Network("SimpleRNN", sequences=True), batches=8),
    "Bidirectional": Workload(Network("Bidirectional"), batches=2),
    "Bidirectional, sequences": Workload(Network("Bidirectional", sequences=True), batches=2),
    **{name: Workload(REFERENCE, fill, batches=2) for name, fill in SWEEP.items() if fill != 0.3},
    "Recurrent dropout": Workload(Network(dropout=0.2), batches=2),
    "Left padding": Workload(REFERENCE, layout="left", batches=2),
    "Gaps": Workload(REFERENCE, layout="gaps", batches=2),
    "Batch 1, no padding": Workload(replace(REFERENCE, batch=1), 1.0, batches=8, small=True),
    "Tiny, no padding": Workload(
        Network(units=8, batch=8, steps=10, features=4), 1.0, batches=20, small=True
    ),
    "Large": Workload(_LARGE, batches=2),
    "Large, no padding": Workload(_LARGE, 1.0, batches=2),
    "PLAID": Workload(Network(units=64, batch=32, steps=1344, features=1), None, batches=2),
}


def inputs_for(workload: Workload, plaid: np.ndarray | None = None) -> np.ndarray:
    """All of a workload's batches, one after another, with zeros as padding."""
    network, rng = workload.network, np.random.default_rng(0)
    rows = workload.batches * network.batch
    if workload.fill is None:
        return rng.permutation(plaid)[:rows]
    lengths = np.concatenate(
        [_lengths(network, workload.fill, rng) for _ in range(workload.batches)]
    )
    mask = np.arange(network.steps) < lengths[:, None]
    if workload.layout == "left":
        mask = mask[:, ::-1]
    elif workload.layout == "gaps":
        mask = rng.permuted(mask, axis=1)
    return rng.standard_normal((rows, network.steps, network.features), "float32") * mask[..., None]


def _lengths(network: Network, fill: float, rng: np.random.Generator) -> np.ndarray:
    """One full row and log-normal others, scaled to come closest to `fill`."""
    scales = np.geomspace(1, 20 * network.steps, 2000)[:, None]
    candidates = np.clip(scales * rng.lognormal(0, 0.6, network.batch), 1, network.steps).round()
    candidates[:, rng.integers(network.batch)] = network.steps
    return candidates[np.abs(candidates.mean(1) - fill * network.steps).argmin()]


def load_plaid() -> np.ndarray:
    """The PLAID appliance currents that sktime ships, right-padded to (rows, 1344, 1)."""
    from sktime.datasets import load_plaid

    series = load_plaid(return_X_y=True)[0].iloc[:, 0]
    steps = max(map(len, series))
    padded = [np.pad(row.to_numpy("float32"), (0, steps - len(row))) for row in series]
    return np.stack(padded)[..., None]
