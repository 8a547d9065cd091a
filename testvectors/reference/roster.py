"""A roster's text ("Transports")."""

import re
from string import whitespace

from .refusal import require


def read_roster(text: str) -> dict[int, bytes]:
    """The keys, by the numbers of their lines."""
    keys = {}
    # Not `splitlines`, which also ends a line at a lone CR, a form feed and more.
    for number, line in enumerate(re.split("\r?\n", text), start=1):
        if digits := line.partition("#")[0].strip(whitespace):
            require(re.fullmatch("[0-9a-fA-F]{64}", digits) is not None, "bad-line")
            keys[number] = bytes.fromhex(digits)
    return keys
