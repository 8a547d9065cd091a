"""Computing on shares between processes or machines."""

import json
import os
import pathlib
from typing import NamedTuple, Self

from hushsum import _native
from hushsum._errors import InputError, OptionsError
from hushsum._models import Path
from hushsum._secrets import Secret, is_whole, snapshot


class Session:
    """One party of a session. All parties make the same calls, in the same order.

    Use it in a `with` block. It waits for the other parties and for their dealer.

    Args:
        config: The session's TOML file, whose operation is "program".
        identity: This party's key, from `hushsum keygen`.

    Attributes:
        party: This party's number.
        parties: How many there are.
    """

    def __init__(self, config: Path, identity: Path) -> None:
        self._session = _native.Session(os.fspath(config), os.fspath(identity))
        self.party, self.parties = self._session.party, self._session.parties

    def secret(self, value: object, owner: int) -> Secret:
        """Make a secret of the array that party `owner` gives. What the others give is not used.

        They learn its shape, and whether it is of integers.
        """
        if owner not in range(self.parties):
            raise OptionsError(f"option `owner`: the parties are 0 to {self.parties - 1}")
        array = snapshot(value) if owner == self.party else None
        outline = None if array is None else [array.shape, is_whole(array)]
        said = [
            json.loads(text or "[null]")
            for text in self._session.confer(json.dumps([owner, outline]).encode())
        ]
        if any(other != owner for other, *_ in said):
            raise InputError(
                "the parties disagree about this secret's owner, or have not all come to it"
            )
        shape, is_of_integers = said[owner][1]
        return Secret(
            "secret", numbers=[owner, *shape], value=array, is_whole=is_of_integers, session=self
        )

    def close(self) -> None:
        """Leave, once all parties have come this far."""
        self._session.close(True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._session.close(kind is None)


def deal(config: Path, identity: Path) -> None:
    """Be the dealer of a session until its parties leave, as `hushsum dealer` is.

    It makes their Beaver triples, and sees no input. Together with a party it could.
    """
    _native.deal(os.fspath(config), os.fspath(identity))


class SessionFiles(NamedTuple):
    """A session's config, and the keys of its hosts."""

    config: pathlib.Path
    parties: list[pathlib.Path]
    dealer: pathlib.Path


def write_session(folder: Path, parties: int = 2) -> SessionFiles:
    """Write the config and all keys of a session on this machine, to a new or empty `folder`."""
    config, *keys, dealer = map(pathlib.Path, _native.write_session(os.fspath(folder), parties))
    return SessionFiles(config, keys, dealer)
