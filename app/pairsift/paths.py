"""The parent of templates/, static/ and migrations/: assets/ in an installed package, or the root of a checkout."""

from pathlib import Path

_PACKAGE_PATH = Path(__file__).parent
ASSETS_DIRECTORY = _PACKAGE_PATH / "assets" if (_PACKAGE_PATH / "assets").is_dir() else _PACKAGE_PATH.parents[1]
