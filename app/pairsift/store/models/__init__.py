"""SQLModel tables. A change here needs a migration."""

import importlib
import pkgutil

# Registers every table in SQLModel's metadata.
for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
