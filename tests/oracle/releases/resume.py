"""Record interrupted training on each release of DL4J.

    python -m tests.oracle.releases.resume FOLDER [--releases NAME...] [--cases REGEX]

It writes FOLDER/RELEASE_CASE.zip and .json, in the form of `recordings/resumed`.
"""

import argparse
import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.oracle.releases.cases import (
    IMAGE,
    MASKED,
    SEQUENCE,
    VECTOR,
    cell,
    conv,
    dense,
    global_pool,
    layer,
    output,
    pool,
    steps,
)
from tests.oracle.releases.java import array, build, graph, new, stack
from tests.oracle.releases.record import OPENBLAS, run_java, without_dates

STEPS = (4, 20)
# The recordings that are committed: one on each side of each change in DL4J's training.
KEPT = (
    *("0.7.1_graph", "0.7.1_penalties", "0.7.1_policy", "0.7.1_windows", "0.7.1_bias_rate"),
    *("0.8.0_rmsprop", "0.9.1_bias_rate", "0.9.1_bias_rate_nesterovs", "0.9.1_repeats"),
    *("0.9.1_repeats_windows", "0.9.1_dropout_graveslstm", "0.9.1_summed", "1.0.0-beta_windows"),
    *("1.0.0-beta_frozen", "1.0.0-beta2_frozen", "1.0.0-beta2_statistics", "1.0.0-beta3_penalties"),
    *("1.0.0-beta3_dropout_pool", "1.0.0-beta3_dropout_activation", "1.0.0-beta4_dropout_pool"),
    *("1.0.0-beta4_layer_norm", "1.0.0-M1.1_adabelief"),
    *("1.0.0-M1.1_attention", "1.0.0-M2.1_attention", "1.0.0-M2.1_dropout_upsampling"),
    *("1.0.0-M2.1_dropout_gravesbidirectionallstm", "1.0.0-M2.1_dropout_graveslstm"),
)
RATES = {"Sgd": 0.05, "Nesterovs": 0.03, "AdaGrad": 0.05, "RmsProp": 0.01}
RATES |= dict.fromkeys(("Adam", "AdaMax", "Nadam", "AMSGrad", "AdaBelief"), 0.01)


def dropping():
    """Layers with a dropout that keeps nothing, so that it is not left to chance what it does."""
    everything = {"dropOut": 1e-7}
    rows = {
        "dense": dense(**everything),
        "activation": build("ActivationLayer", activation="tanh", **everything),
        "norm": build("BatchNormalization", **everything),
    }
    images = {
        "pool": pool("AVG", **everything),
        "global_pool": global_pool("AVG", **everything),
        "upsampling": build("Upsampling2D", 2, **everything),
        "padding": build("ZeroPaddingLayer", 1, 1, **everything),
    }
    sequences = {
        kind.lower(): cell(kind, **everything)
        for kind in ("LSTM", "GravesLSTM", "GravesBidirectionalLSTM", "SimpleRnn")
    }
    return {
        "output": stack(VECTOR, dense(), output(**everything)),
        "loss": stack(VECTOR, dense(2), build("LossLayer", "MSE", **everything)),
        **{name: stack(VECTOR, dense(), each, output()) for name, each in rows.items()},
        **{name: stack(IMAGE, conv(), each, output()) for name, each in images.items()},
        **{name: stack(SEQUENCE, each, steps()) for name, each in sequences.items()},
    }


def cases(release):
    old = release.startswith("0.")

    def updater(kind):
        if old:
            return {
                "updater": kind,
                "learningRate": RATES.get(kind, 0.1),
                "epsilon?": 1e-3,
                "rho": 0.9,
            }
        return {"updater": new(kind, *([RATES[kind]] if kind in RATES else []))}

    def trained(case, kind, *last, **settings):
        """The case with the network's settings, and the `last` calls before it is built."""
        (builder,) = case.network["new"]
        settings = {
            "optimizationAlgo": "STOCHASTIC_GRADIENT_DESCENT",
            "regularization?": True,
            "iterations?": 1,
        } | settings
        first = new("", **updater(kind) | settings)["calls"]
        calls = [*first, *builder["calls"][:-1], *last, ["build"]]
        return replace(case, network={**case.network, "new": [{**builder, "calls": calls}]})

    plain = stack(VECTOR, dense(), output())
    penalized = {"l1": 0.002, "l2": 0.02}
    clipped = {"gradientNormalization": "ClipL2PerLayer", "gradientNormalizationThreshold": 0.5}
    windows = (
        ["backpropType", "TruncatedBPTT"],
        ["tBPTTForwardLength", 3],
        ["tBPTTBackwardLength", 3],
    )
    recurrent = stack(SEQUENCE, cell("GravesLSTM"), steps())
    attention = layer("SelfAttentionLayer", 4, nIn=4, nHeads=2, projectInput=True)
    normalized = stack(IMAGE, conv(), build("BatchNormalization"), output())
    branches = graph(
        [VECTOR], z=(output(nIn=2), "b"), b=(dense(2, nIn=4), "a"), a=(dense(nIn=3), "x0")
    )
    return {
        **{kind.lower(): trained(plain, kind) for kind in (*RATES, "AdaDelta")},
        "penalties": trained(plain, "Adam", **penalized, **clipped),
        "summed": trained(plain, "Nesterovs", miniBatch=False, **penalized),
        "repeats": trained(plain, "Adam", iterations=3),
        "repeats_windows": trained(recurrent, "Adam", *windows, iterations=2),
        "bias_rate": trained(plain, "Adam", biasLearningRate=0.03),
        "bias_rate_nesterovs": trained(plain, "Nesterovs", biasLearningRate=0.01),
        "policy": trained(
            plain,
            "Adam",
            learningRateDecayPolicy="Schedule",
            learningRateSchedule={"2": 0.02, "9": 0.003},
        ),
        "graph": trained(branches, "Adam"),
        "recurrent": trained(recurrent, "Adam", **penalized),
        "masked": trained(stack(MASKED, cell("GravesLSTM"), steps()), "Sgd"),
        "both_ways": trained(stack(SEQUENCE, cell("GravesBidirectionalLSTM"), steps()), "Adam"),
        **{f"dropout_{name}": trained(case, "Sgd") for name, case in dropping().items()},
        "frozen": trained(
            stack(
                VECTOR,
                new(
                    "FrozenLayer",
                    dense(nIn=3, activation="tanh", **({} if old else updater("Adam"))),
                ),
                dense(nIn=4),
                output(nIn=4),
            ),
            "Adam",
        ),
        "windows": trained(recurrent, "RmsProp", *windows, **penalized),
        "windows_lstm": trained(stack(SEQUENCE, cell("LSTM"), steps()), "Adam", *windows),
        "windows_simple": trained(stack(SEQUENCE, cell("SimpleRnn"), steps()), "Adam", *windows),
        "layer_norm": trained(
            stack(SEQUENCE, cell("SimpleRnn", hasLayerNorm=True), steps()), "Sgd", l2=0.3
        ),
        "attention": trained(
            stack(SEQUENCE, cell("LSTM"), attention, attention, steps()), "Adam", l2=0.01
        ),
        "image": trained(stack(IMAGE, conv(), output()), "Adam", **penalized),
        "statistics": trained(normalized, "Nesterovs", **penalized, **clipped),
        "autoencoder": trained(stack(VECTOR, layer("AutoEncoder", 4), output()), "Adam"),
        "centres": trained(
            stack(
                VECTOR,
                dense(),
                layer("CenterLossOutputLayer", 2, "MSE", alpha=0.4, **{"lambda": 0.3}),
            ),
            "Adam",
        ),
    }


def record(release, chosen, target, scratch):
    batches = {}
    for name, case in chosen.items():
        (x,), (mask,), description = case.sample(name, release)
        shape = (len(x), 2, x.shape[2]) if x.ndim == 3 else (len(x), 2)
        y = np.random.default_rng(description["seed"]).uniform(0, 1, shape).round(2)
        batch = [None if each is None else array(each) for each in (x, y, mask, mask)]
        description |= {"batch": new("DataSet", *batch), "steps": STEPS}
        batches[scratch / name] = description, x, y, mask
    run_java("Resume", release, {folder: each[0] for folder, each in batches.items()})
    for folder, (_, x, y, mask) in batches.items():
        result = json.loads((folder / "result.json").read_text())
        if "outputs" not in result:
            print(f"{release} cannot run {folder.name}: {result['error'][:100]}")
            continue
        before, after = (np.reshape(each["data"], y.shape) for each in result["outputs"])
        arrays = {
            "inputs": x.astype(float).round(2),
            "masks": mask,
            "labels": y,
            "label_masks": mask,
        }
        arrays |= {"outputs": before, "trained_outputs": after}
        fields = {key: [None if each is None else each.tolist()] for key, each in arrays.items()}
        stem = f"{release}_{folder.name}"
        (target / f"{stem}.json").write_text(
            json.dumps({"dtype": "float32", "version": release, **fields})
        )
        (target / f"{stem}.zip").write_bytes(without_dates(folder / "model.zip"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--releases", nargs="*", choices=OPENBLAS, default=list(OPENBLAS))
    parser.add_argument(
        "--cases", default=f"^({'|'.join(KEPT)})$", help="matched against RELEASE_CASE"
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for release in arguments.releases:
        every = cases(release).items()
        chosen = {
            name: case for name, case in every if re.search(arguments.cases, f"{release}_{name}")
        }
        with tempfile.TemporaryDirectory() as scratch:
            record(release, chosen, arguments.folder, Path(scratch))
