"""Compilers built from their git history."""
