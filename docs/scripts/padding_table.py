"""Measure stock and wrapped models under padding, and write docs/padding-table.md.

From the repository's root: python -m docs.scripts.padding_table
"""

from pathlib import Path

import keras

from keras_prep import check_padding, wrap
from tests.padding_cases import CASES, PAD_VALUES

PAGE = """\
# Which models padding changes

Padding changes the output of {failing} of these {total} small models, or makes them raise an error.
If the padding may be NaN, that number is {failing_with_nan}. After `keras_prep.wrap(model)`,
{exact} of them are exact: every row gets what the stock model returns for that row alone.

Each model has random weights, and [`check_padding`](checking.md) runs it on sequences without
padding and with padding on the right, on the left and in gaps. A cell names the paddings that
change the output. GAP stands for `GlobalAveragePooling1D`.

The stock model is given a correct mask, with the pad value left under it. Zeros are what follows
`Masking`, and -1 stands for what follows `Dense` or `Embedding`. The wrapped model is given no
mask, and is tried with all three values as its `mask_value`.

The table was made with Keras {version} on {backend} by `python -m docs.scripts.padding_table`. The
tests also compare each wrapped model's gradients with those of the stock model on unpadded rows.

| Model | Stock, pad 0 | Stock, pad -1 | Stock, pad NaN | `wrap(model)` |
|---|---|---|---|---|
{rows}
"""


def verdict(model, pad_value):
    report = check_padding(model, mask_value=pad_value)
    if wrong := [layout for layout, change in report.changes.items() if change]:
        return f"**wrong**: {', '.join(wrong)}"
    return "exact" if report.ok else "**raises**"


def wrapped_verdict(case):
    verdicts = {verdict(wrap(case.unmasked(), value), value) for value in PAD_VALUES}
    return "; ".join(sorted(verdicts))


def main():
    keras.utils.set_random_seed(0)
    stock = [[verdict(case.stock(value), value) for value in PAD_VALUES] for case in CASES]
    wrapped = [wrapped_verdict(case) for case in CASES]
    page = PAGE.format(
        total=len(CASES),
        failing=sum(set(cells[:2]) != {"exact"} for cells in stock),
        failing_with_nan=sum(set(cells) != {"exact"} for cells in stock),
        exact=wrapped.count("exact"),
        version=keras.__version__,
        backend=keras.backend.backend(),
        rows="\n".join(
            f"| `{case.name}` | {' | '.join(cells)} | {cell} |"
            for case, cells, cell in zip(CASES, stock, wrapped, strict=True)
        ),
    )
    (Path(__file__).parents[1] / "padding-table.md").write_text(page)


if __name__ == "__main__":
    main()
