"""A small synthetic dataset with an example of each defect that pairsift detects."""

from pairsift.demo.dataset import write_demo

__all__ = ["write_demo"]
