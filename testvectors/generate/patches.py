"""`patches` and `patch`, and `round` with patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import copysign, inf, isnan, ldexp, nan

from reference.brief import Brief
from reference.wire import pieces, u8, u32, u64

from .deployment import MODEL, brief_bytes, extension, round_bytes
from .draws import draw, draw_floats, draw_integers
from .faults import flipped, with_byte
from .oracle import pack, unpack
from .suite import Suite

# For each type, in the order of the kinds: its bytes, and its least and greatest `e`.
TYPES = {"f16": (2, -14, 8), "bf16": (2, -126, 120), "f32": (4, -126, 120), "f64": (8, -1022, 1016)}

EARLIER = draw("earlier model")
WHOLE = draw("whole patch"), u64(2**40 + 3)
DIFFERENCE = draw("difference"), u64(517)


def floats(dtype: str, values: Sequence[float]) -> bytes:
    """A bf16 is cut from an f32, and not rounded."""
    if dtype == "bf16":
        return b"".join(each[2:] for each in pieces(pack("f32", values), 4))
    return pack(dtype, values)


@dataclass(frozen=True)
class Group:
    e: int
    s: int
    numbers: Sequence[int]


@dataclass(frozen=True)
class Run:
    """A run of numbers, with a second way to its values, on the machine's own floats."""

    dtype: str
    bits: int
    groups: Sequence[Group]
    # The high bits of the last byte, if they are left over.
    spare: int = 0

    @property
    def count(self) -> int:
        return sum(len(group.numbers) for group in self.groups)

    @property
    def data(self) -> bytes:
        assert all(len(group.numbers) == 64 for group in self.groups[:-1])
        data = u8(list(TYPES).index(self.dtype) + (1 if self.bits == 8 else 5)) + u32(self.count)
        for group in self.groups:
            data += pack("i16", [8 * group.e + group.s])
            if self.bits == 8:
                data += pack("i8", group.numbers)
            else:
                halves = [number % 16 for number in (*group.numbers, self.spare)]
                pairs = zip(halves[::2], halves[1::2], strict=False)
                data += bytes(low + 16 * high for low, high in pairs)
        return data

    def written(self, held: bytes) -> bytes:
        olds, values = iter(unpack(self.dtype, held[: self.count * TYPES[self.dtype][0]])), []
        for group in self.groups:
            unit = ldexp(1, group.e)
            for number in group.numbers:
                old = next(olds) if self.bits == 4 else 0.0
                magnitude = 127 if isnan(old) or abs(old) >= 127 * unit else abs(old) // unit
                units = int(copysign(magnitude, old)) + (number << group.s)
                values.append(sorted((-127, units, 127))[1] * unit)
        # Every value is exact in its type.
        assert unpack(self.dtype, floats(self.dtype, values)) == values
        return floats(self.dtype, values)


def plain(data: bytes) -> bytes:
    return u8(0) + u32(len(data)) + data


def joined(*runs: Run | bytes) -> bytes:
    """Bytes stand for a run of kind 0."""
    return b"".join(run.data if isinstance(run, Run) else plain(run) for run in runs)


def add_cases(suite: Suite) -> None:
    add_choices(suite)
    add_values(suite)
    add_structures(suite)
    add_exponents(suite)
    add_malformed(suite)


def add_choices(suite: Suite) -> None:
    alone = b"".join(WHOLE) + u8(0)
    both = b"".join(WHOLE) + u8(1) + EARLIER[:8] + b"".join(DIFFERENCE)
    notice = extension(5, 1, brief_bytes(Brief("done"))) + extension(6, 0, b"lr = 1")

    def offer(*contents: bytes) -> bytes:
        return b"".join(extension(8, 0, data) for data in contents)

    for comment, flags, extensions, held, chosen in (
        ("only extension 264", "Extension", extension(264, 0, both), EARLIER, None),
        ("only a whole patch, and a held digest of zeros", "Empty", offer(alone), bytes(32), WHOLE),
        ("8 bytes name the earlier model", "Limit", offer(both), flipped(EARLIER, 8), DIFFERENCE),
        ("the eighth byte differs", "Limit", offer(both), flipped(EARLIER, 7), WHOLE),
        ("the round's own model is held", "Binding", offer(both), MODEL, WHOLE),
        ("a notice with patches", "Format2 Brief", notice + offer(both), EARLIER, DIFFERENCE),
        ("the first of two counts", "Repeated", offer(alone, both), EARLIER, WHOLE),
        ("the first of two is cut", "Repeated Truncated", offer(both[:-1], both), EARLIER, None),
        ("a byte after the option", "Extended", offer(alone + b"\0"), EARLIER, None),
        ("the option is 2", "Choice", offer(with_byte(both, 40, 2)), EARLIER, None),
    ):
        given = {"round": round_bytes(extensions=extensions), "held": held}
        output = suite.valid("patches", comment, f"Patch {flags}", given)
        expected = [each.hex() for each in chosen] if chosen else [None, None]
        assert [output["digest"], output["len"]] == expected, comment

    given = {"round": round_bytes(extensions=offer(b"x", both))}
    suite.valid("round", "patches that a reader ignores", "Patch Extension", given)
    given = {"round": round_bytes(extensions=extension(8, 1, both))}
    suite.invalid("round", "critical patches", "Patch Extension", given, "critical-extension")


def valid(suite: Suite, comment: str, flags: str, model: bytes, *runs: Run | bytes) -> bytes:
    output = suite.valid(
        "patch", comment, f"Patch {flags}", {"model": model, "patch": joined(*runs)}
    )
    written = b""
    for run in runs:
        written += run.written(model[len(written) :]) if isinstance(run, Run) else run
    assert output["model"] == written.hex(), comment
    return written


def add_values(suite: Suite) -> None:
    for dtype, (size, least, greatest) in TYPES.items():
        numbers = [0, 1, -1, 127, -127, -128, 85]
        groups = [Group(least, 0, numbers), Group(greatest, 0, numbers)]
        groups += [Group(-3, 1, [63, 64, -63, -64]), Group(0, 7, [0, 1, -1, -128])]
        wholes = [Run(dtype, 8, [group]) for group in groups]
        comment = f"{dtype}: whole values at each end of the range, and clamped"
        valid(suite, comment, "Extreme Clip", draw(dtype, 22 * size), *wholes)

        # Each group comes with the values that were there.
        tiny, huge = ldexp(1, least), ldexp(1, greatest + 7)
        parts: list[tuple[Group, list[float]]] = [
            (Group(-2, 0, [0, 0, 0, 0, 1, -1, 0]), [0.74, -0.74, 0.24, -0.24, -0.25, 0.25, -0.0]),
            (Group(0, 0, [7, -8, 7, -8, -1, 1]), [121, -120, 120, 127.5, 128, -1000]),
            (Group(0, 5, [7, -8, -8, 1, 7]), [-127, 127, 1000, 0.5, -90]),
            (Group(1, 2, [0, 0, -1, 1, -8, 7]), [inf, -inf, nan, -nan, inf, -inf]),
            (Group(least, 0, [0, 1, 0, -1, -2]), [tiny * 0.75, -tiny / 4, -tiny, tiny * 3, huge]),
            (Group(greatest, 7, [0, 0, 0, -1]), [huge, -huge / 2, tiny, huge * 1.5]),
        ]
        model = b"".join(floats(dtype, olds) for _, olds in parts)
        differences = [Run(dtype, 4, [group]) for group, _ in parts]
        comment = f"{dtype}: differences toward zero, clamped, and from what is not normal"
        valid(suite, comment, "Extreme Clip Subnormal NotFinite", model, *differences)

    # -2.75 is -5 halves, and 3 * 4 more is 7 halves. 100 counts as 127 halves.
    run = Run("f32", 4, [Group(-1, 2, [3, -8])])
    assert run.data.hex() == "07" + "02000000" + "faff" + "83"
    written = valid(suite, "two differences", "Difference", pack("f32", [-2.75, 100]), run)
    assert written == pack("f32", [3.5, 47.5])


def arbitrary(dtype: str, bits: int, count: int, spare: int = 0) -> Run:
    top = 2 ** (bits - 1)
    numbers = draw_integers(f"{dtype} {bits} numbers", count, -top, top - 1)
    starts = enumerate(range(0, count, 64))
    groups = [Group(-7 + at, at * (bits == 4), numbers[start : start + 64]) for at, start in starts]
    return Run(dtype, bits, groups, spare)


def add_structures(suite: Suite) -> None:
    def held(dtype: str, count: int) -> bytes:
        return floats(dtype, draw_floats(f"held {dtype}", count, 1.1))

    valid(suite, "only bytes", "Choice", bytes(70), draw("bytes", 70))
    runs = [arbitrary("f16", 8, 64), arbitrary("f32", 8, 65), arbitrary("bf16", 8, 63)]
    valid(suite, "64, 65 and 63 whole values", "Limit", draw("held", 514), *runs)
    runs = [arbitrary("f32", 4, 129), arbitrary("f16", 4, 128), arbitrary("f64", 4, 63)]
    model = held("f32", 129) + held("f16", 128) + held("f64", 63)
    valid(suite, "129, 128 and 63 differences", "Limit Difference", model, *runs)

    model = b"a" + held("f64", 3) + b"bc" + held("f32", 1) + held("bf16", 5)
    first, *others = (
        arbitrary("f64", 4, 3, -1),
        arbitrary("f32", 4, 1, 7),
        arbitrary("bf16", 4, 5, -8),
    )
    comment = "odd counts at odd offsets, with bits set that are left over"
    valid(suite, comment, "Difference", model, b"x", first, b"yz", *others)

    empties = [Run(dtype, bits, []) for bits in (8, 4) for dtype in TYPES]
    comment = "empty runs of every kind, before and after the last byte"
    valid(suite, comment, "Empty", b"old", b"", *empties, b"new", *empties, b"")


def invalid(suite: Suite, comment: str, flags: str, size: int, patch: bytes) -> None:
    given = {"model": bytes(size), "patch": patch}
    suite.invalid("patch", comment, f"Patch {flags}", given, "malformed")


def add_exponents(suite: Suite) -> None:
    for place, (dtype, (size, least, greatest)) in enumerate(TYPES.items()):
        # Each type has both forms, and each form both ends. Zeros would be exact at any scale.
        below, above = (8, 4) if place % 2 else (4, 8)
        for bits, group in (
            (below, Group(least - 1, 7, [0])),
            (above, Group(greatest + 1, 0, [0])),
        ):
            comment = f"{dtype} from {bits} bits, where e is {group.e}"
            invalid(suite, comment, "Limit", size, Run(dtype, bits, [group]).data)
    later = Run("f16", 8, [Group(0, 0, [1] * 64), Group(-4096, 0, [1])])
    invalid(suite, "a second group that starts with -2^15", "Extreme", 130, later.data)


def add_malformed(suite: Suite) -> None:
    whole, difference = arbitrary("f32", 8, 3).data, arbitrary("f32", 4, 3).data
    two_groups = arbitrary("f16", 4, 65).data
    for comment, flags, size, patch in (
        ("no runs", "Empty", 4, b""),
        ("kind 9", "Choice", 12, with_byte(difference, 0, 9)),
        ("an empty run of kind 128", "Choice Empty", 1, plain(b"x") + u8(128) + u32(0)),
        ("a run's start that is cut after the last byte", "Truncated", 1, plain(b"x") + bytes(4)),
        ("bytes that are cut", "Truncated", 3, plain(b"xyz")[:-1]),
        ("whole values that are cut", "Truncated", 12, whole[:-1]),
        ("an odd count without its last byte", "Truncated", 12, difference[:-1]),
        ("a cut in the start of a second group", "Truncated", 130, two_groups[:-2]),
        ("a byte too few is written", "Length", 13, whole),
        ("a byte too many is written", "Length", 12, whole + plain(b"x")),
        ("the last whole value is a byte over the end", "Length", 11, whole),
        ("the last difference is a byte over the end", "Length", 11, difference),
        (
            "2^29 + 1 values of f64, which are 8 bytes modulo 2^32",
            "Wraparound",
            8,
            u8(4) + u32(2**29 + 1) + bytes(3),
        ),
        ("2^32 - 1 bytes after 2", "Wraparound", 3, plain(b"xy") + u8(0) + u32(2**32 - 1) + b"z"),
    ):
        invalid(suite, comment, flags, size, patch)
