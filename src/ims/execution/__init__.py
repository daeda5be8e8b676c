"""Processes, the sandbox, containers and the worker pool."""
