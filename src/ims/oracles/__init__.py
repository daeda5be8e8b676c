"""Comparisons, the violation rule and validation."""
