"""Whole projects across releases, from their compile_commands.json."""
