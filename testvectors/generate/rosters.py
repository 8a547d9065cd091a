"""`roster`. Every line is ended, and white space is only spaces and tabs, as in any reading."""

from reference.primitives import public_key

from .draws import draw
from .suite import Suite

# A is the greater, so that a reader which sorts its keys fails.
B, A = sorted(public_key(draw(f"roster {index}")).hex() for index in range(2))

# A comment, flags, a text, and its keys by line.
VALID: list[tuple[str, str, str, dict[int, str]]] = [
    ("no text", "Empty", "", {}),
    ("only empty lines and comments", "Comment Empty", "\n# none\n \t\n#\n", {}),
    ("one key", "Hex", f"{A}\n", {1: A}),
    ("upper case", "Hex", f"{A.upper()}\n", {1: A}),
    ("both cases in one key", "Hex", f"{A[:32].upper()}{A[32:]}\n", {1: A}),
    ("keys that fall", "Order", f"{A}\n{B}\n", {1: A, 2: B}),
    ("a key three times", "Repeated", f"{A}\n{A}\n{B}\n{A.upper()}\n", {1: A, 2: A, 3: B, 4: A}),
    ("CR LF", "Delimiter", f"{A}\r\n{B}\r\n", {1: A, 2: B}),
    ("both endings", "Delimiter", f"\r\n{A}\n\r\n\n{B}\r\n", {2: A, 5: B}),
    ("lines without a key count", "Comment Empty", f"# a\n\n{A}\n \n\t# b\n{B}\n", {3: A, 6: B}),
    ("white space at both ends", "Delimiter", f" \t{A}\t \n\t {B} \t\r\n", {1: A, 2: B}),
    ("comments after keys", "Comment", f"{A} # a\r\n{B}#b\n", {1: A, 2: B}),
    ("a comment starts at the first #", "Comment", f"{A} # a # b\n", {1: A}),
    ("keys in comments", "Comment", f"#{A}\n{B} # {A}\n", {2: B}),
    ("a comment beyond ASCII", "Comment Text", f"{A} # caf\xe9 \U0001f511\n", {1: A}),
    ("a lone CR does not end a comment", "Comment Delimiter", f"# a\r{A}\n{B}\n", {2: B}),
    ("nor does a line separator", "Comment Delimiter Text", f"# a\u2028{A}\n{B}\n", {2: B}),
]

BAD_LINES = [
    *[(f"{size} digits", "Length", (A + B)[:size]) for size in (2, 62, 63, 65, 66, 128)],
    # The neighbours of the three ranges of digits.
    *[(f"{char} as the last digit", "Hex Limit", A[:-1] + char) for char in "/:@G`g"],
    ("g as the first digit", "Hex", "g" + A[1:]),
    ("0x before a key", "Hex", f"0x{A}"),
    ("0x in place of two digits", "Hex", f"0x{A[2:]}"),
    ("a plus sign in place of a digit", "Hex", f"+{A[1:]}"),
    ("a letter of two bytes in place of two digits", "Hex Text", f"{A[0]}\xe9{A[3:]}"),
    ("a full-width digit", "Hex Text", f"\uff11{A[1:]}"),
    ("a space inside a key", "Delimiter", f"{A[:32]} {A[32:]}"),
    ("a comment inside a key", "Comment", f"{A[:32]}#{A[32:]}"),
    ("two keys on a line", "Delimiter", f"{A} {B}"),
    ("a lone CR between two keys", "Delimiter", f"{A}\r{B}"),
    ("a word after a key, with no #", "Comment", f"{A} kitchen"),
    ("a comment that starts with //", "Comment", "// kitchen"),
    ("a NUL after a key", "Extended", f"{A}\0"),
    ("a bad line after a good one", "Order", f"{A}\n{B[:-1]}"),
    ("a bad line before a good one", "Order", f"{A[:-1]}\n{B}"),
]


def add_cases(suite: Suite) -> None:
    for comment, flags, text, keys in VALID:
        output = suite.valid("roster", comment, flags, {"text": text})
        assert output == {"keys": list(keys.values()), "lines": list(keys)}, comment
    for comment, flags, line in BAD_LINES:
        suite.invalid("roster", comment, flags, {"text": line + "\n"}, "bad-line")
