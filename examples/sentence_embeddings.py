"""Embed sentences with a pretrained encoder, and show that the batch no longer changes them.

The encoder is sentence-transformers/all-MiniLM-L6-v2, which keras-hub downloads on the first run.
It needs `pip install keras-hub huggingface_hub safetensors "keras==3.15.1"`, as keras-hub 0.32 does
not import on Keras 3.16.
"""

import textwrap

import keras
import keras_hub
import numpy as np

import keras_prep

PRESET = "hf://sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The cat sleeps.",
    "A kitten is taking a nap.",
    "Interest rates rose again.",
    "After a long debate that went on well into the night, the central bank decided to make "
    "borrowing more expensive for the third time this year.",
]


def build_model() -> keras.Model:
    """The encoder, followed by the mean of its token vectors."""
    encoder = keras_hub.models.BertBackbone.from_preset(PRESET)
    token_ids = keras.Input((None,), dtype="int32")
    inputs = {
        "token_ids": token_ids,
        "segment_ids": keras.ops.zeros_like(token_ids),
        "padding_mask": keras.ops.not_equal(token_ids, 0),
    }
    tokens = encoder(inputs)["sequence_output"]
    return keras.Model(token_ids, keras.layers.GlobalAveragePooling1D()(tokens))


def main() -> None:
    tokenizer = keras_hub.models.BertTokenizer.from_preset(PRESET)
    rows = [
        [tokenizer.cls_token_id, *map(int, tokenizer(sentence.lower())), tokenizer.sep_token_id]
        for sentence in SENTENCES
    ]
    model = build_model()
    alone = np.concatenate([model.predict_on_batch(np.array([row])) for row in rows])
    batch = keras.utils.pad_sequences(rows, padding="post")
    stock = model.predict_on_batch(batch)
    wrapped = keras_prep.wrap(model).predict_on_batch(batch)

    print("Largest difference between a sentence's embedding in the batch and alone:")
    print(f"{'tokens':>6} {'stock':>8} {'wrapped':>8}")
    changes = (np.abs(each - alone).max(axis=1) for each in (stock, wrapped))
    for sentence, row, before, after in zip(SENTENCES, rows, *changes, strict=True):
        print(f"{len(row):6} {before:8.1e} {after:8.1e}  {textwrap.shorten(sentence, 40)}")

    print("Cosine similarity of the first sentence to the others:")
    for name, vectors in {"alone": alone, "stock": stock, "wrapped": wrapped}.items():
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        print(f"{name:>8}", *(f"{similarity:5.2f}" for similarity in unit[1:] @ unit[0]))
    np.testing.assert_allclose(wrapped, alone, atol=1e-4)


if __name__ == "__main__":
    main()
