"""Train the model of `recipes/NAME.py` briefly, and save it with an input and its output."""

import argparse
import runpy
from pathlib import Path

import keras
import numpy as np

FOLDER = Path(__file__).parent


def add(name: str) -> None:
    target = FOLDER / f"{name}.keras"
    if target.exists():
        raise SystemExit(f"{target} exists, and a released file is never replaced.")
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model, inputs = runpy.run_path(str(FOLDER / "recipes" / f"{name}.py"))["build"](rng)

    targets = keras.tree.map_structure(
        lambda output: rng.normal(size=output.shape), model.predict_on_batch(inputs)
    )
    if not model.compiled:
        losses = keras.tree.map_structure(lambda _: "mse", targets)
        model.compile(keras.optimizers.Adam(0.02), losses)
    for _ in range(5):
        model.train_on_batch(inputs, targets)

    arrays = {"input": inputs, "output": model.predict_on_batch(inputs)}
    recorded = {
        f"{kind}_{i}": array
        for kind, structure in arrays.items()
        for i, array in enumerate(keras.tree.flatten(structure))
    }
    np.savez_compressed(target.with_suffix(".npz"), **recorded)
    model.save(target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    add(parser.parse_args().name)
