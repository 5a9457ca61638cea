"""The docs' examples run, their links lead somewhere, and the reference is current."""

import re
import shutil
from pathlib import Path

import pytest

from docs.scripts import api_reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore:.*does not support masking")  # Some show stock Keras failing.
@pytest.mark.filterwarnings("default::keras_prep.ByLengthWarning")  # One shows that warning.
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs", tmp_path / "docs"))
    namespace = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), namespace)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_api_reference_is_current():
    assert api_reference.PAGE.read_text(encoding="utf-8") == api_reference.render()
