"""`keys` and `report-keys`."""

from reference.keys import DeviceKeys, pair_key
from reference.primitives import x25519

from .deployment import AGGREGATOR_SECRETS, AGGREGATORS
from .draws import draw
from .faults import with_byte
from .suite import Suite

PRIME = 2**255 - 19

# The points of small order, and other spellings of them.
WEAK_POINTS = {
    "0": 0,
    "1": 1,
    "p - 1": PRIME - 1,
    "p": PRIME,
    "p + 1": PRIME + 1,
    "0 with the top bit set": 2**255,
    "1 with the top bit set": 2**255 + 1,
    "a point of order 8": 0x00B8495F16056286FDB1329CEB8D09DA6AC49FF1FAE35616AEB8413B7C7AEBE0,
    "another of order 8": 0x57119FD0DD4E22D8868E1C58C45C44045BEF839C55B1D0B1248C50A3BC959C5F,
}


def add_cases(suite: Suite) -> None:
    for count, secret in ((2, draw("device")), (3, bytes(32)), (4, b"\xff" * 32)):
        fields = {"secret": secret, "aggregators": AGGREGATORS[:count]}
        output = suite.valid("keys", f"{count} aggregators", "Parties", fields)
        public, keys = (
            bytes.fromhex(output["public"]),
            DeviceKeys.read(bytes.fromhex(output["keys"])),
        )
        for index, pair in enumerate(keys.pairs):
            shared = x25519(AGGREGATOR_SECRETS[index], public)
            assert pair == pair_key(shared, public, AGGREGATORS[index])

    secret = draw("device")
    top_bit_set = with_byte(AGGREGATORS[1], 31, AGGREGATORS[1][31] | 0x80)
    fields = {"secret": secret, "aggregators": [AGGREGATORS[0], top_bit_set]}
    suite.valid("keys", "a key's top bit, which only X25519 ignores", "Binding", fields)

    for count in (0, 1, 5):
        fields = {"secret": secret, "aggregators": AGGREGATORS[:count]}
        suite.invalid("keys", f"a list of {count} aggregators", "Parties Limit", fields, "parties")
    for index, (name, point) in enumerate(WEAK_POINTS.items()):
        aggregators = AGGREGATORS[: max(2, index % 4 + 1)]
        aggregators[index % 4] = point.to_bytes(32, "little")
        fields = {"secret": secret, "aggregators": aggregators}
        suite.invalid("keys", f"aggregator {index % 4} is {name}", "WeakKey", fields, "weak-key")

    inputs = {name: draw(name) for name in ("pair", "task", "round")} | {"nonce": draw("nonce", 16)}
    derived = [
        key[:32]
        for index in range(4)
        for key in suite.valid(
            "report-keys", f"aggregator {index}", "Binding", {**inputs, "index": index}
        ).values()
    ]
    assert len(set(derived)) == len(derived)
