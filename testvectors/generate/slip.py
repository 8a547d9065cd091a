"""`slip`."""

from reference.operations import to_json
from reference.slip import read_packets

from .suite import Suite

# A comment, flags, a line and its packets.
LINES = [
    ("no bytes", "Empty", "", []),
    ("a packet of one byte", "Delimiter", "c0 01 c0", ["01"]),
    ("no c0 before the first packet", "Delimiter", "0102 c0", ["0102"]),
    ("two packets", "Delimiter Order", "c0 0304 c0 c0 0102 c0", ["0304", "0102"]),
    ("one c0 between two packets", "Delimiter", "c0 0102 c0 0304 c0", ["0102", "0304"]),
    ("a packet twice", "Repeated", "c0 0102 c0 c0 0102 c0", ["0102", "0102"]),
    ("nothing but c0", "Empty", "c0 c0 c0", []),
    ("no c0 at all", "Truncated", "0102", []),
    ("no c0 after the last packet", "Truncated", "c0 01 c0 c0 0203", ["01"]),
    ("a line that stops inside an escape", "Escape Truncated", "c0 01 c0 02 db", ["01"]),
    ("an escaped c0", "Escape", "c0 01 dbdc 02 c0", ["01c002"]),
    ("an escaped db", "Escape", "c0 01 dbdd 02 c0", ["01db02"]),
    ("nothing but escapes", "Escape", "c0 dbdc dbdd dbdd dbdc c0", ["c0dbdbc0"]),
    ("dc and dd with no db before them", "Escape", "c0 dc dd c0", ["dcdd"]),
    ("dc and dd after an escaped db", "Escape", "c0 dbdd dc dbdd dd c0", ["dbdcdbdd"]),
    ("a bad escape drops only its packet", "Escape", "c0 01 c0 02 db03 04 c0 05 c0", ["01", "05"]),
    ("a bad escape in the first bytes", "Escape", "dbde 01 c0 02 c0", ["02"]),
    ("a good escape after a bad one", "Escape", "c0 db00 dbdc 01 c0 02 c0", ["02"]),
    ("a bad escape after a good one", "Escape", "c0 01 dbdc db00 c0 02 c0", ["02"]),
    ("db before an escape", "Escape", "c0 01 db dbdc c0 02 c0", ["02"]),
    ("db before c0, which still ends the bytes", "Delimiter Escape", "c0 01 db c0 02 c0", ["02"]),
    ("an escape does not reach past c0", "Delimiter Escape", "c0 db c0 dc c0", ["dc"]),
]


def add_cases(suite: Suite) -> None:
    def valid(comment: str, flags: str, line: bytes, packets: list[str]) -> list[str]:
        output = suite.valid("slip", comment, flags, {"line": line})
        assert output["packets"] == packets, comment
        framed: list[str] = output["framed"]
        assert to_json(read_packets(bytes.fromhex("".join(framed)))) == packets, comment
        return framed

    for comment, flags, text, packets in LINES:
        valid(comment, flags, bytes.fromhex(text), packets)

    every = bytes(range(256))
    escaped = every[:0xC0] + b"\xdb\xdc" + every[0xC1:0xDB] + b"\xdb\xdd" + every[0xDC:]
    line = b"\xc0" + escaped + b"\xc0"
    assert valid("every byte", "Escape", line, [every.hex()]) == [line.hex()]
