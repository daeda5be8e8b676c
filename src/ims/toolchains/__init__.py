"""Compilers: where they come from, how they are called, and what they emit."""
