"""Typer commands and Rich output, one module a command."""
