"""Builds of single commits that a compiler's makers publish."""
