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
    return shutil.which(program) or missing(program)
