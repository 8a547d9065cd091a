"""hushsum's letters and tensors, in Flower's records."""

from collections.abc import Iterator

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

KEY = "hushsum"

# An app without the mod does not find its records under these names, and so does not answer.
WRAPPED = "hushsum:"


def wrap(
    request: bytes, content: RecordDict | None = None, weighted_by_key: str = ""
) -> RecordDict:
    """A request, with any records that it has for the app."""
    records = RecordDict({WRAPPED + name: record for name, record in (content or {}).items()})
    records[KEY] = ConfigRecord({"request": request, "weighted-by-key": weighted_by_key})
    return records


def unwrap(content: RecordDict) -> RecordDict:
    return RecordDict(
        {name.removeprefix(WRAPPED): it for name, it in content.items() if name != KEY}
    )


def to_reply(letter: bytes) -> RecordDict:
    """As an array, which Flower can send in pieces."""
    array = Array(dtype="uint8", shape=(len(letter),), stype=KEY, data=letter)
    return RecordDict({KEY: ArrayRecord({KEY: array})})


def from_reply(content: RecordDict) -> bytes | None:
    array = content.array_records.get(KEY, ArrayRecord()).get(KEY)
    return None if array is None else array.data


def model_in(content: RecordDict) -> Iterator[tuple[str, bytes]]:
    """Every array of a message, as .npy. Those of the first record keep their names."""
    for index, (key, record) in enumerate(sorted(content.array_records.items())):
        for name, array in record.items():
            yield f"{key}/{name}" if index else name, array.data
