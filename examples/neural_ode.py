"""Learn dy/dt = cos(3t) - y from pairs of states, with time fed in by DuplicateScalarToShape."""

import keras
import numpy as np
from keras import layers

from keras_prep import DuplicateScalarToShape

EULER_STEPS = 8


def build_model() -> keras.Model:
    """Maps a state at time 0, and an end time for each example, to the state at that time."""
    start, end_time = keras.Input((1,)), keras.Input((1,))
    time_channel = DuplicateScalarToShape((-1, 1))
    slope = keras.Sequential([layers.Dense(32, activation="tanh"), layers.Dense(1)])
    state, step = start, end_time / EULER_STEPS
    for i in range(EULER_STEPS):
        time = time_channel([step * (i + 0.5), state])
        state = state + step * slope(layers.Concatenate()([state, time]))
    return keras.Model([start, end_time], state)


def make_examples(count: int, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    rng = np.random.default_rng(seed)
    start, t = rng.uniform(-1, 1, (count, 1)), rng.uniform(0, 1.5, (count, 1))
    exact = (start - 0.1) * np.exp(-t) + (np.cos(3 * t) + 3 * np.sin(3 * t)) / 10
    return [start, t], exact


def main() -> None:
    keras.utils.set_random_seed(0)
    model = build_model()
    model.compile(keras.optimizers.Adam(0.02), "mse")
    model.fit(*make_examples(1024, seed=0), epochs=30, batch_size=64, verbose=0)
    inputs, exact = make_examples(256, seed=1)
    error = np.abs(model.predict_on_batch(inputs) - exact).mean()
    print(f"Mean error on new examples: {error:.3f}, for states that vary by {exact.std():.3f}")


if __name__ == "__main__":
    main()
