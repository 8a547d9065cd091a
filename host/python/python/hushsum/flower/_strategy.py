"""The ServerApp's side."""

import json
from collections.abc import Callable, Iterable
from logging import INFO, WARNING
from typing import Any

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from hushsum import _native
from hushsum._errors import DamagedError, InputError, OptionsError, RefusedError, UnavailableError
from hushsum._filling import arrays as to_arrays
from hushsum.flower import _suitability
from hushsum.flower._records import from_reply, model_in, wrap

Letters = list[tuple[int, bytes]]

MINIMUMS = ("min_train_nodes", "min_evaluate_nodes", "min_available_nodes")


class SecureStrategy(Strategy):
    """Run `strategy` on the weighted mean of the nodes' replies. The server sees no single one.

    The nodes need `hushsum_mod`. The strategy gets one reply, with the mean of the arrays and of
    the metrics, and the sum of the weights. One that needs single replies, like Krum, is refused.

    Args:
        strategy: FedAvg, FedAvgM, FedProx, FedAdam, FedYogi, FedAdagrad, or a subclass. Its
            minimums of nodes are raised, so that a round has `min_clients` and one to spare.
        min_clients: A round with fewer replies has no result. By default 3.
        needs_only_mean: Vouches for a strategy that aggregates with code of your own.
    """

    def __init__(
        self,
        strategy: Strategy,
        *,
        min_clients: int = _native.USUAL_MINIMUM,
        needs_only_mean: bool = False,
    ) -> None:
        _suitability.check(strategy, needs_only_mean)
        self.strategy, self._min_clients = strategy, min_clients
        self._coordinator = _native.Coordinator(min_clients)
        self._weighted_by_key: str = getattr(strategy, "weighted_by_key", "num-examples")
        self._timeout, self._has_begun = 3600.0, False
        self._exchange: Callable[[Letters], Letters] | None = None
        self._own_minimums = {it: getattr(strategy, it) for it in MINIMUMS if hasattr(strategy, it)}

    def summary(self) -> None:
        """Log the settings."""
        log(
            INFO,
            "\t├──> hushsum: %s, on means of at least %d clients",
            type(self.strategy).__name__,
            self._min_clients,
        )
        self.strategy.summary()

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        timeout: float = 3600,
        *more: Any,
        **options: Any,
    ) -> Result:
        """Run the rounds as any strategy does. Each of a round's exchanges has the `timeout`."""
        self._timeout = timeout
        return super().start(grid, initial_arrays, num_rounds, timeout, *more, **options)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Return the strategy's messages, wrapped for the mod."""
        self._raise_minimums(grid)
        return self._begin(self.strategy.configure_train(server_round, arrays, config, grid), grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Unmask the mean of the replies, and hand it to the strategy."""
        return self.strategy.aggregate_train(server_round, self._finish(replies))

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Return the strategy's messages, wrapped for the mod."""
        self._raise_minimums(grid)
        return self._begin(
            self.strategy.configure_evaluate(server_round, arrays, config, grid), grid
        )

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Unmask the mean of the replies, and hand it to the strategy."""
        return self.strategy.aggregate_evaluate(server_round, self._finish(replies))

    def _raise_minimums(self, grid: Grid) -> None:
        """So that the strategy waits for enough nodes, and samples one to spare if there is one."""
        least = max(self._min_clients, _native.HELPERS)
        least += len(list(grid.get_node_ids())) > least
        for name, own in self._own_minimums.items():
            setattr(self.strategy, name, max(own, least))

    def _begin(self, messages: Iterable[Message], grid: Grid) -> list[Message]:
        messages, self._exchange = list(messages), None
        if not messages:
            return []
        first, kind = messages[0].content, messages[0].metadata.message_type
        if any(dict(it.content.array_records) != dict(first.array_records) for it in messages):
            raise OptionsError(
                "the strategy sends its nodes different arrays, and a mean needs one model"
            )

        def exchange(letters: Letters) -> Letters:
            requests = [Message(wrap(letter), node, kind) for node, letter in letters]
            replies = list(grid.send_and_receive(requests, timeout=self._timeout))
            for reply in filter(Message.has_error, replies):
                log(
                    WARNING,
                    "hushsum: node %d has failed: %s",
                    reply.metadata.src_node_id,
                    reply.error.reason,
                )
            return _letters(replies)

        try:
            request = self._coordinator.begin(
                kind, model_in(first), list(grid.get_node_ids()), exchange
            )
        except UnavailableError as cause:
            if not self._has_begun:
                raise UnavailableError(
                    f"{cause}; each needs hushsum_mod, and the log has their errors"
                ) from None
            log(WARNING, "hushsum: this round has no result: %s", cause)
            return []
        self._exchange, self._has_begun = exchange, True
        for message in messages:
            message.content = wrap(request, message.content, self._weighted_by_key)
        return messages

    def _finish(self, replies: Iterable[Message]) -> list[Message]:
        """The failures, and one reply with the mean if there is one."""
        replies = list(replies)
        failures = list(filter(Message.has_error, replies))
        if self._exchange is None:
            return failures
        try:
            arrays, metrics, weight, note, nodes, unlike = self._coordinator.finish(
                _letters(replies), self._exchange
            )
        except (RefusedError, UnavailableError, DamagedError, InputError) as cause:
            log(WARNING, "hushsum: this round has no result: %s", cause)
            return failures
        for node in unlike:
            log(
                WARNING,
                "hushsum: node %d is left out, since its arrays or metrics are unlike the others'",
                node,
            )
        log(INFO, "hushsum: the strategy gets one reply, with the mean of %d", len(nodes))
        mean = next(reply for reply in replies if reply.has_content())
        mean.content = self._records(arrays, metrics, weight, note)
        return [mean, *failures]

    def _records(
        self, arrays: _native.Tensors, metrics: _native.Tensors, weight: int, note: str
    ) -> RecordDict:
        (metrics_key, metric_names), *array_records = json.loads(note).items()
        means = {name: it.tolist() for name, it in to_arrays(metrics).items()} | {
            self._weighted_by_key: weight
        }
        records = RecordDict(
            {metrics_key: MetricRecord({name: means[name] for name in metric_names})}
        )
        for key, names in array_records:
            tensors = to_arrays(arrays)
            records[key] = ArrayRecord({name: Array(tensors[name]) for name in names})
        return records


def _letters(replies: Iterable[Message]) -> Letters:
    letters = []
    for reply in filter(Message.has_content, replies):
        if (letter := from_reply(reply.content)) is None:
            raise OptionsError(
                f"node {reply.metadata.src_node_id} has answered in the clear; it needs hushsum_mod"
            )
        letters.append((reply.metadata.src_node_id, letter))
    return letters
