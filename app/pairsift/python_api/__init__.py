"""The Python API: thin methods over the services. `pairsift/__init__.py` exports its public names."""
