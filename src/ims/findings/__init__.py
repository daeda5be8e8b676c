"""The workspace and its format."""
