"""Runs a program to see that it has no undefined behaviour, and that its dead code is dead."""

from ims.oracles.validation.validator import Validator

__all__ = ["Validator"]
