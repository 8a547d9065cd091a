"""`chacha20`, `poly1305`, `hkdf` and `x25519`: the RFCs' known answers, and block edges."""

from .draws import draw
from .suite import Suite

RFC_8439 = "RFC 8439, ChaCha20 and Poly1305 for IETF Protocols, by Y. Nir and A. Langley"
SOURCES = {
    "chacha20": RFC_8439,
    "poly1305": RFC_8439,
    "hkdf": "RFC 5869, HMAC-based Extract-and-Expand Key Derivation Function (HKDF), "
    "by H. Krawczyk and P. Eronen",
    "x25519": "RFC 7748, Elliptic Curves for Security, by A. Langley, M. Hamburg and S. Turner",
}

# Where it is published; key, nonce, counter; keystream.
CHACHA20 = [
    (
        "section 2.3.2",
        bytes(range(32)).hex(),
        "000000090000004a00000000",
        1,
        "10f1e7e4d13b5915500fdd1fa32071c4c7d1f4c733c068030422aa9ac3d46c4e"
        "d2826446079faa0914c2d705d98b02a2b5129cd1de164eb9cbd083e8a2503c4e",
    ),
    (
        "appendix A.1, vector 1",
        "00" * 32,
        "00" * 12,
        0,
        "76b8e0ada0f13d90405d6ae55386bd28bdd219b8a08ded1aa836efcc8b770dc7"
        "da41597c5157488d7724e03fb8d84a376a43b8f41518a11cc387b669b2ee6586",
    ),
    (
        "appendix A.1, vector 2",
        "00" * 32,
        "00" * 12,
        1,
        "9f07e7be5551387a98ba977c732d080dcb0f29a048e3656912c6533e32ee7aed"
        "29b721769ce64e43d57133b074d839d531ed1f28510afb45ace10a1f4b794d6f",
    ),
    (
        "appendix A.1, vector 3",
        "00" * 31 + "01",
        "00" * 12,
        1,
        "3aeb5224ecf849929b9d828db1ced4dd832025e8018b8160b82284f3c949aa5a"
        "8eca00bbb4a73bdad192b5c42f73f2fd4e273644c8b36125a64addeb006c13a0",
    ),
    (
        "appendix A.1, vector 4",
        "00ff" + "00" * 30,
        "00" * 12,
        2,
        "72d54dfbf12ec44b362692df94137f328fea8da73990265ec1bbbea1ae9af0ca"
        "13b25aa26cb4a648cb9b9d1be65b2c0924a66c54d545ec1b7374f4872e99f096",
    ),
    (
        "appendix A.1, vector 5",
        "00" * 32,
        "00" * 11 + "02",
        0,
        "c2c64d378cd536374ae204b9ef933fcd1a8b2288b3dfa49672ab765b54ee27c7"
        "8a970e0e955c14f3a88e741b97c286f75f8fc299e8148362fa198a39531bed6d",
    ),
]

IETF_NOTE = (
    b"Any submission to the IETF intended by the Contributor for publication as all or part of an "
    b"IETF Internet-Draft or RFC and any statement made within the context of an IETF activity is "
    b'considered an "IETF Contribution". Such statements include oral statements in IETF sessions, '
    b"as well as written and electronic communications made at any time or place, which are "
    b"addressed to"
).hex()
JABBERWOCKY = (
    b"'Twas brillig, and the slithy toves\nDid gyre and gimble in the wabe:\n"
    b"All mimsy were the borogoves,\nAnd the mome raths outgrabe."
).hex()
WIDE_REDUCTION = "e33594d7505e43b900000000000000003394d7505e4379cd0100000000000000" + "00" * 16


def block(start: str) -> str:
    return start.ljust(32, "0")


# Where it is published; r, s, message; tag.
POLY1305 = [
    (
        "section 2.5.2",
        "85d6be7857556d337f4452fe42d506a8",
        "0103808afb0db2fd4abff6af4149f51b",
        b"Cryptographic Forum Research Group".hex(),
        "a8061dc1305136c6c22b8baf0c0127a9",
    ),
    ("appendix A.3, vector 1", block(""), block(""), "00" * 64, block("")),
    (
        "appendix A.3, vector 2",
        block(""),
        "36e5f6b5c5e06070f0efca96227a863e",
        IETF_NOTE,
        "36e5f6b5c5e06070f0efca96227a863e",
    ),
    (
        "appendix A.3, vector 3",
        "36e5f6b5c5e06070f0efca96227a863e",
        block(""),
        IETF_NOTE,
        "f3477e7cd95417af89a6b8794c310cf0",
    ),
    (
        "appendix A.3, vector 4",
        "1c9240a5eb55d38af333888604f6b5f0",
        "473917c1402b80099dca5cbc207075c0",
        JABBERWOCKY,
        "4541669a7eaaee61e708dc7cbcc5eb62",
    ),
    ("appendix A.3, vector 5", block("02"), block(""), "ff" * 16, block("03")),
    ("appendix A.3, vector 6", block("02"), "ff" * 16, block("02"), block("03")),
    (
        "appendix A.3, vector 7",
        block("01"),
        block(""),
        "ff" * 16 + "f0" + "ff" * 15 + block("11"),
        block("05"),
    ),
    (
        "appendix A.3, vector 8",
        block("01"),
        block(""),
        "ff" * 16 + "fb" + "fe" * 15 + "01" * 16,
        block(""),
    ),
    ("appendix A.3, vector 9", block("02"), block(""), "fd" + "ff" * 15, "fa" + "ff" * 15),
    (
        "appendix A.3, vector 10",
        block("010000000000000004"),
        block(""),
        WIDE_REDUCTION + block("01"),
        block("140000000000000055"),
    ),
    (
        "appendix A.3, vector 11",
        block("010000000000000004"),
        block(""),
        WIDE_REDUCTION,
        block("13"),
    ),
]

# Where it is published; salt, ikm, info; okm.
HKDF = [
    (
        "appendix A.1",
        bytes(range(13)),
        b"\x0b" * 22,
        bytes(range(0xF0, 0xFA)),
        "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf34007208d5b887185865",
    ),
    (
        "appendix A.2",
        bytes(range(0x60, 0xB0)),
        bytes(range(0x50)),
        bytes(range(0xB0, 0x100)),
        "b11e398dc80327a1c8e7f78c596a49344f012eda2d4efad8a050cc4c19afa97c59045a99cac7827271"
        "cb41c65e590e09da3275600c2f09b8367793a9aca3db71cc30c58179ec3e87c14c01d5c1f3434f1d87",
    ),
    (
        "appendix A.3",
        b"",
        b"\x0b" * 22,
        b"",
        "8da4e775a563c18f715f802a063c5a31b8a11f5c5ee1879ec3454e5f3c738d2d9d201395faa4b61a96c8",
    ),
]

BASE_POINT = "09" + "00" * 31
ALICE_SECRET = "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a"
ALICE_PUBLIC = "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a"
BOB_SECRET = "5dab087e624a8a4b79e17f8b83800ee66f3bb1292618b6fd1c2f8b27ff88e0eb"
BOB_PUBLIC = "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f"
SHARED_SECRET = "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742"

# Where it is published; secret, public; shared.
X25519 = [
    (
        "section 5.2, vector 1",
        "a546e36bf0527c9d3b16154b82465edd62144c0ac1fc5a18506a2244ba449ac4",
        "e6db6867583030db3594c1a424b15f7c726624ec26b3353b10a903a6d0ab1c4c",
        "c3da55379de9c6908e94ea4df28d084f32eccf03491c71f754b4075577a28552",
    ),
    (
        "section 5.2, vector 2",
        "4b66e9d4d1b4673c5ad22691957d6af5c11b6421e0ea01d42ca4169e7918ba0d",
        "e5210f12786811d3f4b7959d0538ae2c31dbe7106fc03c3efc4cd549c715a493",
        "95cbde9476e8907d7aade45cb4b873f88b595a68799fa152e6f8f7647aac7957",
    ),
    (
        "section 5.2, one iteration",
        BASE_POINT,
        BASE_POINT,
        "422c8e7a6227d7bca1350b3e2bb7279f7897b87bb6854b783c60e80311ae3079",
    ),
    ("section 6.1, Alice's public key", ALICE_SECRET, BASE_POINT, ALICE_PUBLIC),
    ("section 6.1, Bob's public key", BOB_SECRET, BASE_POINT, BOB_PUBLIC),
    ("section 6.1, Alice's side", ALICE_SECRET, BOB_PUBLIC, SHARED_SECRET),
    ("section 6.1, Bob's side", BOB_SECRET, ALICE_PUBLIC, SHARED_SECRET),
]


def add_cases(suite: Suite) -> None:
    def published(operation: str, where: str, expected: str, **fields: object) -> None:
        assert list(suite.valid(operation, where, "Published", fields).values()) == [expected]

    for where, key, nonce, counter, stream in CHACHA20:
        published(
            "chacha20", f"RFC 8439, {where}", stream, key=key, nonce=nonce, counter=counter, len=64
        )
    for where, r, s, message, tag in POLY1305:
        published("poly1305", f"RFC 8439, {where}", tag, key=r + s, message=message)
    for where, salt, ikm, info, okm in HKDF:
        published(
            "hkdf", f"RFC 5869, {where}", okm, salt=salt, ikm=ikm, info=info, len=len(okm) // 2
        )
    for where, secret, public, shared in X25519:
        published("x25519", f"RFC 7748, {where}", shared, secret=secret, public=public)

    for counter, length in ((0, 63), (255, 65), (2**31 - 1, 513)):
        fields = {"key": draw("key"), "nonce": draw("nonce", 12), "counter": counter, "len": length}
        suite.valid("chacha20", f"{length} bytes from block {counter}", "BlockEdge", fields)
    output = suite.valid("poly1305", "no message", "Empty", {"key": draw("key"), "message": b""})
    assert output["tag"] == draw("key")[16:].hex()
