"""Computing on shares between processes or machines."""

import json
import os
import pathlib
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from hushsum import _native
from hushsum._arrays import is_torch
from hushsum._errors import InputError, OptionsError, RefusedError
from hushsum._models import Path
from hushsum._secrets import Secret, is_whole, snapshot

if TYPE_CHECKING:
    from hushsum._torch.module import SharedModule


class Session:
    """Parties that compute on shares. Use it in a `with` block.

    - Without a config, the parties of each `module` run in this process.
    - If the config's operation is "train", this is a client of parties that run `hushsum party`.
    - If it is "program", this is one of the parties, and waits for the others and their dealer.
      All make the same calls of `secret`, in the same order.

    Args:
        config: The session's TOML file.
        identity: This host's key, from `hushsum keygen`.
        parties: Without a config, 2 to 4. By default 2.
        bound: Without a config, how large values may be. By default 8,192.
        checkpoints: Without a config, a folder in which the parties save each step.

    Attributes:
        party: In a program, this party's number.
        parties: In a program, how many there are.
    """

    def __init__(
        self,
        config: Path | None = None,
        identity: Path | None = None,
        *,
        parties: int | None = None,
        bound: float | None = None,
        checkpoints: Path | None = None,
    ) -> None:
        self._options = {"parties": parties, "bound": bound, "checkpoints": checkpoints}
        self._modules: list[SharedModule] = []
        self._trainer = self._seat = None
        self._is_closed = False
        if config is None and identity is None:
            return
        if config is None or identity is None or set(self._options.values()) != {None}:
            raise OptionsError("option `config` needs option `identity`, and takes no others")
        self._trainer = _native.Trainer.remote(os.fspath(config), os.fspath(identity))
        if self._trainer is None:
            self._seat = _native.Session(os.fspath(config), os.fspath(identity))
            self.party, self.parties = self._seat.party, self._seat.parties

    def module(self, module: Any, /, *example: Any, **keywords: Any) -> "SharedModule":
        """Hand a PyTorch `module` to the parties, and return one to call in its place.

        That takes part in `backward`, and any SGD or Adam that has its parameters moves the weights
        on shares. If the parties have weights already, they go on from those.

        Args:
            example: With the `keywords`, the arguments of one call, such as a list of feature maps.
                Later calls may have other sizes.
        """
        if self._is_closed:
            raise RefusedError("this session has been closed")
        if self._seat is not None:
            raise OptionsError('a module needs a session whose operation is "train"')
        if self._trainer is not None and self._modules:
            raise OptionsError("parties elsewhere hold one module; join the parts into one")
        if not is_torch(module, "nn", "Module"):
            raise InputError(f"a {type(module).__name__} is no module of PyTorch")
        try:
            from hushsum._torch.module import SharedModule
        except ModuleNotFoundError as error:
            raise OptionsError(f"{error}; run `pip install 'hushsum[torch]'`") from error
        trainer = self._trainer or _native.Trainer.local(dict(self._options))
        is_remote = self._trainer is not None
        self._modules.append(SharedModule(module, (example, keywords), trainer, is_remote))
        return self._modules[-1]

    def secret(self, value: object, owner: int) -> Secret:
        """Make a secret of the array that party `owner` gives. What the others give is not used.

        They learn its shape, and whether it is of integers.
        """
        seat = self._session
        if owner not in range(self.parties):
            raise OptionsError(f"option `owner`: the parties are 0 to {self.parties - 1}")
        array = snapshot(value) if owner == self.party else None
        outline = None if array is None else [array.shape, is_whole(array)]
        said = [
            json.loads(text or "[null]")
            for text in seat.confer(json.dumps([owner, outline]).encode())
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
        """Leave. A party waits for the others, and a module gets its trained weights if it may."""
        self._close(is_done=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._close(is_done=kind is None)

    @property
    def _session(self) -> _native.Session:
        if self._seat is None:
            raise OptionsError('a secret needs a session whose operation is "program"')
        return self._seat

    def _close(self, is_done: bool) -> None:
        self._is_closed = True
        while self._modules:
            # Parties in this process would take the weights with them.
            self._modules.pop().close(fetches=is_done or self._trainer is None)
        if self._seat is not None:
            self._seat.close(is_done)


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

    @property
    def client(self) -> pathlib.Path:
        """In a training, the key of its client."""
        return self.config.with_name("client.pem")


def write_session(folder: Path, parties: int = 2, *, train: bool = False) -> SessionFiles:
    """Write the config and all keys of a session on this machine, to a new or empty `folder`.

    Its operation is "program", or "train" for one client who may see the weights.
    """
    paths = _native.write_session(os.fspath(folder), parties, train)
    config, *keys, dealer = map(pathlib.Path, paths)
    return SessionFiles(config, keys, dealer)
