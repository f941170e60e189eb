"""Finds the outside programs and files that tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED_VECTORS = ROOT.parent / "shared" / "vectors"

needs_shared_vectors = pytest.mark.usefixtures("shared_vectors")


def missing(what):
    """Skips the test, or fails it in CI, where everything must have been installed."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not available")


def need(program):
    return shutil.which(program) or missing(f"{program}, which `make tools` installs,")


def manual(page, heading=None):
    """A page of the docs, or the part under one of its main headings."""
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    return text if heading is None else text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
