"""Identify nine speakers from utterances of 7 to 29 frames, and show that padding is irrelevant.

The data is Japanese Vowels (M. Kudo, J. Toyama and M. Shimbo, 1999; UCI Machine Learning
Repository), as shipped with sktime.
"""

import tempfile
import time
from pathlib import Path

import keras
import numpy as np
from keras import layers
from sktime.datasets import load_japanese_vowels

from keras_prep import FlattenChannels, MaskZero, ReverseTimeSeries

FEATURES, SPEAKERS = 12, 9


def load(split: str) -> tuple[list[np.ndarray], np.ndarray]:
    frames, speakers = load_japanese_vowels(split=split, return_type="df-list")
    return [frame.to_numpy("float32") for frame in frames], np.asarray(speakers, int) - 1


def pad(utterances: list[np.ndarray], steps: int = 29, side: str = "post") -> np.ndarray:
    return keras.utils.pad_sequences(utterances, steps, "float32", side, value=np.nan)


def build_model() -> keras.Model:
    inputs = keras.Input((None, FEATURES))
    front = keras.Sequential(
        [layers.GaussianNoise(0.3), layers.Conv1D(64, 3, padding="same", activation="relu")]
    )
    frames = MaskZero(front, mask_value=np.nan)(inputs)
    # From here on, the mask travels with the tensors.
    forwards = MaskZero(layers.LSTM(64), mask_value=None)(frames)
    backwards = MaskZero(layers.LSTM(64), mask_value=None)(ReverseTimeSeries()(frames))
    summary = layers.Dropout(0.3)(FlattenChannels()([forwards, backwards]))
    return keras.Model(inputs, layers.Dense(SPEAKERS, activation="softmax")(summary))


def main() -> None:
    keras.utils.set_random_seed(0)
    (train, train_speakers), (test, test_speakers) = load("train"), load("test")
    frames = np.concatenate(train)
    mean, deviation = frames.mean(axis=0), frames.std(axis=0)
    train, test = ([(u - mean) / deviation for u in split] for split in (train, test))

    model = build_model()
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    start = time.perf_counter()
    model.fit(pad(train), train_speakers, batch_size=30, epochs=40, verbose=0)
    print(f"Trained on {len(train)} utterances in {time.perf_counter() - start:.1f} s")

    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "vowels.keras")
        model = keras.saving.load_model(Path(folder) / "vowels.keras")

    predicted = model.predict_on_batch(pad(test))
    accuracy = np.mean(predicted.argmax(axis=1) == test_speakers)
    print(f"Accuracy of the reloaded model on {len(test)} test utterances: {accuracy:.1%}")
    repadded = {"moved to the front": pad(test, side="pre"), "lengthened": pad(test, 80)}
    for how, x in repadded.items():
        change = np.abs(model.predict_on_batch(x) - predicted).max()
        print(f"Largest change in a prediction with the padding {how}: {change:.1e}")


if __name__ == "__main__":
    main()
