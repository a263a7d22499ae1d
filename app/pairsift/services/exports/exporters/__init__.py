"""The exporter registry, with one module per export format. Importing the package registers every module in it."""

import importlib
import pkgutil

from pairsift.services.exports.exporters.base import EXPORTERS, Exporter, list_exporters, register_exporter

__all__ = ["EXPORTERS", "Exporter", "list_exporters", "register_exporter"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
