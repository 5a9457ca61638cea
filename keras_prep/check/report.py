"""The result of `check_padding`, and how it prints."""

import io
import math
import shutil
from dataclasses import dataclass, field

from rich.console import Console
from rich.table import Table
from rich.text import Text

from keras_prep.text import printable

PADDINGS = {
    "right": "padding on the right",
    "left": "padding on the left",
    "gaps": "gaps",
    "training": "padding during training",
    "unpadded": "its wrappers, with no padding",
}


def passes(changes: dict[str, float], untested: list[str]) -> bool:
    return bool(changes) and not any(changes.values()) and not untested


@dataclass(frozen=True)
class LayerReport:
    """One call of a layer or operation.

    Attributes:
        name: The layer's name.
        path: The same, after the names of the nested models that hold it.
        kind: The name of its class.
        mask_in: Whether it was given a mask.
        mask_out: Whether its output carried one.
        change: The largest change that padding made to a real output. Infinite if the number
            of real steps changed, and None if the output could not be compared.
        leaks: Whether padding gets in here, and not in a layer before.
        fix: What is wrong here and what to change, or "".
    """

    name: str
    path: str
    kind: str
    mask_in: bool
    mask_out: bool
    change: float | None
    leaks: bool
    fix: str


@dataclass(frozen=True, repr=False)
class PaddingReport:
    """What `check_padding` found. Print it for a table. It is true when `ok` is.

    Attributes:
        model_name: The model's name.
        layers: A row for each call that the model makes, in order, with `name`, `path`, `kind`,
            `mask_in`, `mask_out`, `change`, `leaks` and `fix`.
        changes: The largest change of a real output under `"right"`, `"left"` and `"gaps"`
            padding; with batch normalization, in `"training"`; and with a wrapper, by the wrapper
            itself on an `"unpadded"` batch. It is 0 where there is only rounding. What was not
            measured is left out.
        untested: The reasons, if any, for which the check is incomplete.
        notes: The fix for the model as a whole, and remarks on the check.
    """

    model_name: str
    layers: list[LayerReport] = field(default_factory=list)
    changes: dict[str, float] = field(default_factory=dict)
    untested: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """True when everything could be tested, and padding changes no real output."""
        return passes(self.changes, self.untested)

    @property
    def leaks(self) -> list[str]:
        """The names of the layers that let padding in, in graph order."""
        return list(dict.fromkeys(layer.name for layer in self.layers if layer.leaks))

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<PaddingReport ok={self.ok} leaks={self.leaks} untested={self.untested}>"

    def __str__(self) -> str:
        table = Table()
        for heading in ("Layer (type)", "Mask in", "Mask out", "Largest change", "Fix"):
            table.add_column(heading, overflow="fold")
        for layer in self.layers:
            table.add_row(
                _text(f"{layer.path} ({layer.kind})"),
                "yes" if layer.mask_in else "no",
                "yes" if layer.mask_out else "no",
                _amount(layer.change) + (" LEAK" if layer.leaks else ""),
                _text(layer.fix),
            )
        parts: list[Text | Table] = [_text(f'Padding check of "{self.model_name}"')]
        parts += [table] if self.layers else []
        untested = [f"Not tested: {reason}" for reason in self.untested]
        parts += map(_text, self._verdict() + untested + self.notes)
        page = io.StringIO()
        width = max(shutil.get_terminal_size((100, 0)).columns, 80)
        console = Console(file=page, width=width, color_system=None, force_jupyter=False)
        for part in parts:
            console.print(part, soft_wrap=isinstance(part, Text))
        return page.getvalue().rstrip()

    def _verdict(self) -> list[str]:
        if self.ok:
            sides = [PADDINGS[side] for side in ("right", "left") if side in self.changes]
            return [f"OK: {sides[0] if len(sides) == 1 else 'padding'} changes no real output."]
        changed = [f"{PADDINGS[k]} ({_amount(v)})" for k, v in self.changes.items() if v]
        exact = [PADDINGS[layout] for layout, change in self.changes.items() if not change]
        lines = [f"Padding first gets in at '{self.leaks[0]}'."] if self.leaks else []
        if changed:
            lines.append(f"The output is changed by: {', '.join(changed)}.")
        if exact and not self.untested:
            lines.append(f"It is not changed by: {', '.join(exact)}.")
        return lines


def _amount(change: float | None) -> str:
    if change is None:
        return "not compared"
    if math.isnan(change):
        return "NaN"
    return "wrong steps" if math.isinf(change) else f"{change:.2g}"


def _text(text: str) -> Text:
    """Keep a name from being read as markup, or from steering the terminal."""
    return Text(printable(text))
