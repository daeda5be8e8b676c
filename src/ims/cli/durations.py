"""Lengths of time as people type them."""

import re

import typer

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?)\s*([smhd]?)"


def seconds(text: str) -> float:
    amounts = re.findall(_AMOUNT, text) if re.fullmatch(f"({_AMOUNT}){{1,4}}", text) else []
    if total := sum(float(number) * _UNITS[unit] for number, unit in amounts):
        return total
    raise typer.BadParameter("give a time such as 90s, 10m or 1h30m.")
