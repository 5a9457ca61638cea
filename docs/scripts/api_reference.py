"""Write docs/api.md from the docstrings: `python -m docs.scripts.api_reference`."""

import enum
import inspect
import re
import textwrap
from pathlib import Path

import keras_prep

PAGE = Path(__file__).parent.parent / "api.md"
INTRODUCTION = """\
# API reference

Generated from the docstrings by `python -m docs.scripts.api_reference`. The examples assume
`import keras, keras_prep, numpy as np`. Every layer also takes `name`, `dtype` and `trainable`.
"""
LISTS = ("Args", "Attributes", "Call arguments", "Raises")


def signature(thing) -> str:
    if inspect.isclass(thing) and issubclass(thing, BaseException | enum.Enum):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD and not parameter.name.startswith("_")
    ]
    return str(inspect.Signature(parameters))


def section(match: re.Match) -> str:
    title, body = match[1], textwrap.dedent(match[2])
    if title in LISTS:
        return f"**{title}**\n\n" + re.sub(r"(?m)^(\S+):", r"- `\1`:", body)
    return f"**{title}.** {body}"


def markdown(docstring: str) -> str:
    text = re.sub(r"(?m)^([A-Z][a-z ]+):\n((?:    .*\n)+)", section, docstring + "\n")
    return re.sub(r"(?s)(?:Examples?:\n\n)?(>>> .*?\n)(?=\n|\Z)", r"```pycon\n\1```\n", text)


def entry(module, name: str) -> str:
    thing = getattr(module, name)
    call = f"`{module.__name__}.{name}{signature(thing)}`"
    text = f"### {name}\n\n{call}\n\n{markdown(inspect.getdoc(thing))}"
    listed = "".join(members(thing))
    return f"{text}\n**Members**\n\n{listed}" if listed else text


def members(thing):
    """A line for each public method or property that has a docstring of its own."""
    for name, member in vars(thing).items():
        is_method = inspect.isfunction(member)
        if name[0] != "_" and (is_method or isinstance(member, property)) and member.__doc__:
            arguments = re.sub(r"self(, /)?(, )?", "", signature(member)) if is_method else ""
            yield f"- `{name}{arguments}`: {' '.join(member.__doc__.split())}\n"


def render() -> str:
    groups = {
        "Wrapping a model": (keras_prep, ["wrap", "RefusalError", "ByLengthWarning"]),
        "Layers": (keras_prep, keras_prep.layers.__all__),
        "Checking a model": (keras_prep, ["check_padding", "PaddingReport"]),
        "Loading and saving DL4J networks": (keras_prep.dl4j, keras_prep.dl4j.__all__),
        "Rules for MaskZero": (keras_prep.rules, keras_prep.rules.__all__),
    }
    parts = [INTRODUCTION]
    for title, (module, names) in groups.items():
        parts += [f"## {title}\n", *(entry(module, name) for name in names)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
