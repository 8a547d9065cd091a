"""The ClientApp's side."""

import json
from collections.abc import Iterable
from logging import ERROR, WARNING
from typing import TypeAlias, cast

import numpy as np
from flwr.app import ConfigRecord, Context, Error, Message, MessageType, RecordDict
from flwr.clientapp.typing import ClientAppCallable
from flwr.common import log
from flwr.common.constant import ErrorCode

from hushsum import _native
from hushsum._arrays import Raw
from hushsum._errors import OptionsError, RefusedError
from hushsum._models import raws
from hushsum._options import whole
from hushsum.flower._records import KEY, model_in, to_reply, unwrap

MINIMUM = "hushsum-min-clients"

Named: TypeAlias = Iterable[tuple[str, Raw | bytes]]


class _AppFailed(Exception):
    """Its cause may quote the node's data, and so stays on the node."""


def hushsum_mod(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Mask this node's arrays, weight and metrics, for a server with `SecureStrategy`.

    Put it first among the ClientApp's mods. It refuses every other message, and sends the server
    no text of the app's errors, which go to the node's own log.

    The node takes part in no sum over fewer than 3 clients, or than `hushsum-min-clients` in its
    node config.
    """
    try:
        return Message(_reply(message, context, call_next), reply_to=message)
    except (RefusedError, OptionsError) as refusal:
        log(ERROR, "hushsum: %s", refusal)
        error = Error(ErrorCode.MOD_FAILED_PRECONDITION, f"hushsum: {refusal}")
    except Exception as failure:
        log(ERROR, "hushsum: this node has no answer", exc_info=failure)
        error = Error(
            ErrorCode.CLIENT_APP_RAISED_EXCEPTION,
            "hushsum: the node's own log says why it has failed",
        )
    return Message(error, reply_to=message)


def _reply(message: Message, context: Context, call_next: ClientAppCallable) -> RecordDict:
    ours = message.content.config_records.get(KEY)
    if ours is None:
        raise RefusedError(
            "this node never answers in the clear; wrap the strategy in SecureStrategy"
        )
    minimum = context.node_config.get(MINIMUM, _native.USUAL_MINIMUM)
    if not str(minimum).isdecimal():
        raise OptionsError(f"{MINIMUM} in the node config must be a whole number")

    def work() -> tuple[Named, Named, Named, int, str]:
        message.content = unwrap(message.content)
        # The app may change or clear the records that it is given.
        model = list(model_in(message.content))
        try:
            reply = call_next(message, context)
        except Exception as failure:
            raise _AppFailed from failure
        if reply.has_error():
            raise _AppFailed(reply.error.reason)
        if message.metadata.message_type.startswith(MessageType.EVALUATE):
            # Strategies pass these over, so the server need not learn their mean.
            for name in list(reply.content.array_records):
                del reply.content[name]
        return model, *_answer(reply.content, cast(str, ours["weighted-by-key"]))

    state = cast(bytes | None, context.state.config_records.get(KEY, ConfigRecord()).get(KEY))
    state, letter = _native.node_reply(state, cast(bytes, ours["request"]), int(minimum), work)
    context.state[KEY] = ConfigRecord({KEY: state})
    return to_reply(letter)


def _answer(content: RecordDict, weighted_by_key: str) -> tuple[Named, Named, int, str]:
    """The arrays, the metrics, the weight, and the names from which the server makes records."""
    if len(content.metric_records) != 1 or len(content.array_records) > 1:
        raise OptionsError("a reply must have one MetricRecord, and at most one ArrayRecord")
    if content.config_records:
        log(WARNING, "hushsum: a ConfigRecord has no mean, so it is left out of the reply")
    [(metrics_key, metrics)] = content.metric_records.items()
    weight = metrics.get(weighted_by_key)
    if weight is None or isinstance(weight, list):
        raise OptionsError(f"a reply's metrics must have the one number {weighted_by_key!r}")
    arrays = {name: it for record in content.array_records.values() for name, it in record.items()}
    means = {
        name: np.array(it, np.float64) for name, it in metrics.items() if name != weighted_by_key
    }
    note = {metrics_key: list(metrics), **{key: list(arrays) for key in content.array_records}}
    return (
        [(name, it.data) for name, it in arrays.items()],
        raws(means),
        whole(weight),
        json.dumps(note),
    )
