"""The importer registry. Each module of this package defines one source layout and is discovered automatically."""

import importlib
import pkgutil
from typing import Any

from pairsift.formats.importers.base import IMPORTERS, Importer


def list_importers() -> list[Importer[Any]]:
    """Return all importers, sorted by name."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return [IMPORTERS[name] for name in sorted(IMPORTERS)]


def describe_layouts() -> list[str]:
    return [f"{importer.name}: {importer.description}" for importer in list_importers()]
