"""A whole deployment on this machine."""

import pathlib
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Literal, TypedDict, Unpack

from hushsum import _native
from hushsum._client import Client
from hushsum._errors import InputError, OptionsError, RefusedError
from hushsum._fleet import Fleet
from hushsum._models import Path, buffers, is_path, raws, trainable
from hushsum._training import names
from hushsum._watching import warn

# The servers stay up so long, for clients in other processes to get the trained model.
FAREWELL_SECONDS = 6


class Options(TypedDict, total=False):
    min_devices: int
    buffer: list[str]
    update: Literal["delta", "gradient", "weights"]
    scheme: Literal["shares", "paillier"]
    key_bits: int
    norm_bound: float
    epsilon: float
    delta: float
    max_rounds: int
    per_round: int
    questions: int
    bits: int


class LocalFleet(Fleet):
    """A fleet from `local`, whose servers stop when it is closed."""

    def __init__(self, model: Any, folder: Path | None, options: dict[str, Any]) -> None:
        self._has_model = model is not None
        if self._has_model and not is_path(model):
            sent = trainable(model)
            if not sent:
                raise InputError("every parameter of the model is frozen")
            options["buffer"] = [
                *names(options.get("buffer", ())),
                *(it for it in buffers(model) if it in sent),
            ]
            # A list does not say which arrays are batch-norm statistics, which need the range.
            is_narrow = "norm_bound" in options or options.get("bits", 32) != 32
            options["is_wide"] = isinstance(model, list | tuple) and not is_narrow
            model = raws(sent)
        with ExitStack() as started:
            self._folder = pathlib.Path(
                folder
                or started.enter_context(
                    tempfile.TemporaryDirectory(prefix="hushsum-", ignore_cleanup_errors=True)
                )
            ).absolute()
            servers = _native.Local(self._folder, model, options)
            started.callback(servers.stop)
            super().__init__(self._folder / "collector.toml")
            self._started = started.pop_all()
        self._servers, self._has_invited = servers, False
        self._warned_in: int | None = None
        self._clients: dict[Client, threading.Thread] = {}
        self._failures: list[BaseException] = []
        self._trainings, self._is_closed = 0, False

    @property
    def invites(self) -> list[pathlib.Path]:
        """Each client's file, for `hushsum.Client` in another process."""
        self._has_invited = True
        return self._servers.invites

    def launch(self, work: Callable[[Client, int], object]) -> None:
        """Call `work(client, index)` for each client, on a thread of its own.

        An exception in one is raised by the round that waits for it. Closing the fleet ends their
        `rounds`, and waits for the threads.
        """
        if self._clients:
            raise OptionsError("the clients have been launched already")

        def run(client: Client, index: int) -> None:
            try:
                work(client, index)
                # Its last round may yet be repeated. It abstains from any others.
                for _ in client.rounds():
                    pass
            except BaseException as failure:
                failure.add_note(f"in hushsum's local client {index}")
                self._failures.append(failure)

        for index, client in enumerate(map(Client, self._servers.invites)):
            self._clients[client] = threading.Thread(target=run, args=(client, index), daemon=True)
            self._clients[client].start()

    def _close(self, is_over: bool) -> None:
        self._is_closed = True
        with self._started:
            try:
                super()._close(is_over)
            finally:
                for client in self._clients:
                    client.stop()
            if is_over:
                for thread in self._clients.values():
                    thread.join()
                self._raise_failure()
                if self._has_invited and self._training is not None:
                    time.sleep(FAREWELL_SECONDS)

    def _sent(self, model: Any) -> Any:
        if not self._has_model:
            raise OptionsError("this fleet is only for sums; give the model to hushsum.local too")
        return super()._sent(model)

    def _next_folder(self) -> Path:
        self._trainings += 1
        return self._folder / f"run-{self._trainings}"

    def _check(self, awaited: int | None) -> None:
        self._raise_failure()
        if self._is_closed:
            raise RefusedError("this fleet has been closed")
        if not (self._clients or self._has_invited):
            raise OptionsError("no client can answer; call `launch`, or hand out the `invites`")
        away = (
            sum(client._abstains_from(awaited) for client in list(self._clients)) if awaited else 0
        )
        if away and len(self._servers.invites) - away < self._servers.minimum:
            raise RefusedError(
                f"{away} clients have abstained or left, and a round needs {self._servers.minimum}"
            )
        if away and self._warned_in != awaited:
            self._warned_in = awaited
            warn("a client has abstained or left, so the round waits for `close_at` or `deadline`")

    def _raise_failure(self) -> None:
        if self._failures:
            raise self._failures[0]


def local(
    model: Any = None,
    clients: int = 3,
    metrics: str | Iterable[str] = (),
    *,
    folder: Path | None = None,
    **options: Unpack[Options],
) -> LocalFleet:
    """Start real servers on loopback, with new keys for them and for so many `clients`.

    One process then has every key, so this is for trying things out.

    Args:
        model: What will be trained. Without it, the fleet can only sum.
        metrics: The names of those that clients report with each update. Under a norm bound or
            noise each needs its bound, as in "loss=10".
        folder: A new or empty one for all keys and stores. By default a temporary one.
        min_devices: No sum over fewer clients is released. By default 3.
        buffer: Patterns for the names of further tensors that no optimizer may step.
        update: What clients send: by default the change to the model, or else "gradient".
        scheme: "paillier" to encrypt for one aggregator, under a new key of `key_bits` bits.
        norm_bound: The Euclidean norm to which longer updates are scaled down.
        epsilon: With `max_rounds`, adds noise for differential privacy at this epsilon and
            `delta`. Without a `norm_bound`, the training finds that by itself.
        per_round: The most clients in a round. Each then pays only for its own turns, which takes
            far less noise.
        questions: How many evaluations and sums each client may answer under noise. By default 2.
        bits: How many a client sends of each trained value, from 4 to 32. By default 32.
    """
    return LocalFleet(model, folder, {**options, "clients": clients, "metrics": names(metrics)})
