"""Where the workflow's own files are, and where it writes within the working folder."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
_BUNDLE = PACKAGE / "bundle"

ROOT = _BUNDLE if (_BUNDLE / "Snakefile").exists() else PACKAGE.parent.parent
"""Inside an installed package, or else the checkout."""
SCRIPTS = ROOT / "workflow" / "scripts"

RESULTS = Path("results")
FIGURES = Path("figures")
DOWNLOADS = RESULTS / "_downloads"
HUB = RESULTS / "_models"
IMAGES = RESULTS / "_images"
LOGS = RESULTS / "_logs"
STORE = RESULTS / "_store"
WORK = RESULTS / "_work"
JOBS = WORK / "jobs"
LIBRARY = WORK / "library"
MARKERS = WORK / "markers"
