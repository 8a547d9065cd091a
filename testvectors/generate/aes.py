"""`aes-mask` and `aes-report`, and the servers' operations on reports under AES."""

from collections.abc import Sequence
from dataclasses import replace

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from reference.ciphers import AES, CHACHA, MaskCipher
from reference.operations import Json
from reference.report import TAGGED_HEADER_SIZE, Header, assemble, tagged_segments
from reference.ring import Ring, add, subtract
from reference.wire import byte_list

from . import paillier_leading
from .deployment import Deployment, Device, extension, trained
from .draws import draw, draw_seeds
from .faults import flipped
from .fleets import SMALL, fleet, members_of
from .following import A, check, followed, reveal
from .leading import lead_input, led
from .releasing import release_input, unmasking
from .section_reports import invalid, valid
from .sectioned import (
    FOLLOWING,
    MIXED,
    MIXED_STATED,
    NOISY,
    STATED,
    Reporter,
    evaluating,
    noisy_summing,
    reporters,
    summing,
)
from .suite import Suite
from .workers import paillier, report_of

PLAIN = Deployment()
EVALUATION_IN_FORMAT_1 = evaluating(PLAIN, 15)
HELD = replace(FOLLOWING, prescales=[17])
FLAGS = "Format2 Cipher"


def add_cases(suite: Suite) -> None:
    add_masks(suite)
    add_reports(suite)
    add_refused_reports(suite)
    add_mixed_sums(suite)
    add_mixed_reports(suite)
    add_other_tasks(suite)
    add_releases(suite)
    add_refused_releases(suite)


def block_by_block(seed: bytes, size: int) -> bytes:
    """A second way to the keystream, which does not trust the library's counter."""
    counters = b"".join(j.to_bytes(16, "big") for j in range(-(-size // 16)))
    return Cipher(algorithms.AES256(seed), modes.ECB()).encryptor().update(counters)[:size]


def under(ciphers: Sequence[MaskCipher], deployment: Deployment) -> list[Reporter]:
    """A device for each cipher, by rising id."""
    devices = zip(reporters(deployment, len(ciphers)), ciphers, strict=True)
    return [replace(device, cipher=cipher) for device, cipher in devices]


def report_under(
    device: Device, tags: Sequence[MaskCipher], masks: Sequence[MaskCipher] | None = None
) -> bytes:
    """A report with a cipher for each aggregator, whether or not the task allows it."""
    context = device.deployment.context
    tagging, masking = (
        [replace(device, cipher=cipher).report_keys[index] for index, cipher in enumerate(ciphers)]
        for ciphers in (tags, masks or tags)
    )
    words = context.pack(add(device.plain_words(), *map(context.mask, masking)))
    header = Header.read(replace(device, cipher=CHACHA).report())
    content = words + b"".join(other.admission_tag for other in tagging[1:])
    return assemble(tagging[0].segment_key, header, content)


def add_masks(suite: Suite) -> None:
    def masked(comment: str, flags: str, ring: Ring, seeds: list[bytes], vector: bytes) -> None:
        fields = {"ring": ring.bits, "seeds": seeds, "vector": vector}
        output = suite.valid("aes-mask", comment, f"Cipher {flags}", fields)
        masks = [ring.unpack(block_by_block(seed, len(vector))) for seed in seeds]
        assert output["vector"] == ring.pack(add(ring.unpack(vector), *masks)).hex(), comment

    # Each edge is met from a word below, exactly and from a word above, each in another ring.
    # The counter carries into its second byte after 4096 bytes, and again after 8192.
    for bits, seeds, size in (
        *((16, 1, 14), (32, 2, 16), (64, 3, 24)),
        *((32, 4, 60), (64, 1, 64), (16, 2, 66)),
        *((64, 2, 504), (16, 5, 512), (32, 1, 516)),
        *((16, 3, 4094), (32, 1, 4096), (64, 2, 4104)),
        (32, 3, 8212),
    ):
        ring, label = Ring(bits), f"aes mask {size}"
        comment = f"{size} bytes in {bits} bits, with {seeds} seed{'s' * (seeds > 1)}"
        masked(comment, "BlockEdge Wraparound", ring, draw_seeds(label, seeds), draw(label, size))
    masked("the mask of a seed of zeros", "BlockEdge", Ring(16), [bytes(32)], bytes(48))
    masked("no seeds", "Empty", Ring(64), [], draw("unmasked", 24))
    masked("no words", "Empty", Ring(32), [draw("unused")], b"")


def add_reports(suite: Suite) -> None:
    stochastic = replace(MIXED, rounding="stochastic", parties=4)
    long = replace(STATED, tensors=[trained("w", 150)], rounding="stochastic", max_weight=3)
    for comment, flags, deployment in (
        ("stated in 32 bits, in under a block", "BlockEdge", STATED),
        ("stated in 16 bits, between buffers", "Section Role Weight", MIXED_STATED),
        ("following in 32 bits, between buffers", "Section Role Weight", MIXED),
        ("the rounding seed is ChaCha20's, with 4 aggregators", "Stochastic Parties", stochastic),
        ("a mask that runs on through 11 segments", "SegmentEdge Stochastic", long),
        ("an evaluation", "Brief Metric", evaluating(stochastic, 15, 18)),
        ("a sum of integers", "Brief", summing(FOLLOWING, 3)),
    ):
        (device,) = under([AES], deployment)
        valid(suite, comment, f"Cipher {flags}", device)


def add_refused_reports(suite: Suite) -> None:
    given = Device(cipher=AES).report_input()
    suite.invalid("aes-report", "a task of format 1", "Cipher", given, "cipher")
    skipped = replace(PLAIN, raw={"extensions": byte_list(extension(5, 0, b"\0"))})
    given = Device(skipped, cipher=AES).report_input()
    comment = "a task whose extension 5 is not critical"
    suite.invalid("aes-report", comment, "Cipher Extension", given, "cipher")
    for name, deployment in {
        "an evaluation": EVALUATION_IN_FORMAT_1,
        "a sum": summing(PLAIN, 3),
        "a noisy sum": noisy_summing(NOISY, 3),
    }.items():
        (device,) = under([AES], deployment)
        # ChaCha20 has to pass, or the case has a second fault.
        replace(device, cipher=CHACHA).report()
        invalid(suite, f"{name} in a task of format 1", "Cipher Brief", device, "cipher")


def add_mixed_sums(suite: Suite) -> None:
    four = replace(MIXED_STATED, parties=4)
    for comment, flags, devices in (
        ("both ciphers in one sum", "Section", under([AES, CHACHA, AES], MIXED)),
        ("both ciphers, and 4 aggregators", "Section Parties", under([CHACHA, AES], four)),
        ("an evaluation under AES alone", "Brief", under([AES, AES], evaluating(STATED, 15, 18))),
    ):
        reports = [replace(device, segment_size=512).report() for device in reversed(devices)]
        led(suite, comment, f"{FLAGS} {flags}", lead_input(devices, reports), devices)

    a, b = devices = under([AES, CHACHA], HELD)
    later = replace(a, cipher=CHACHA, attempt=1), replace(b, cipher=AES, attempt=1)
    given = lead_input(devices, [device.report() for device in (a, b, *later)])
    comment = "a first report stays, and so does its cipher"
    assert led(suite, comment, f"{FLAGS} Repeated Reply", given, devices) == ["stored"] * 4


def add_mixed_reports(suite: Suite) -> None:
    two_segments = replace(HELD, tensors=[trained("w", 14)])
    *sound, device = devices = under([AES, CHACHA, AES], two_segments)
    aes, chacha = device.report(), replace(device, cipher=CHACHA).report()
    first, second = tagged_segments(aes)[0], tagged_segments(chacha)[1]
    spliced = [
        aes[:TAGGED_HEADER_SIZE] + chacha[TAGGED_HEADER_SIZE:],
        chacha[:TAGGED_HEADER_SIZE] + aes[TAGGED_HEADER_SIZE:],
        aes[:TAGGED_HEADER_SIZE] + first + second,
    ]
    given = lead_input(devices, [*spliced, *(each.report() for each in sound)])
    comment = "a header under one cipher, and all segments or the last under the other"
    replies = led(suite, comment, f"{FLAGS} Binding Reply", given, sound)
    assert replies == ["begin-again"] * 3 + ["stored"] * 2

    a, b = devices = reporters(replace(HELD, parties=3), 2)
    reports = [report_under(a, [AES, CHACHA, AES]), report_under(b, [CHACHA, AES, CHACHA])]
    comment = "an admission tag and its mask under another cipher than the header"
    led(suite, comment, f"{FLAGS} Admission Parties", lead_input(devices, reports), devices)

    # No server can tell that a mask is not its tag's, so the report counts and spoils the sum.
    a, b = devices = under([AES, CHACHA], HELD)
    reports = [report_under(a, [AES, CHACHA], masks=[AES, AES]), b.report()]
    comment = "an admission tag under another cipher than the header and the masks"
    output = suite.valid("lead", comment, f"{FLAGS} Admission", lead_input(devices, reports))
    context = HELD.context
    added, removed = (context.mask(replace(a, cipher=c).report_keys[1]) for c in (AES, CHACHA))
    spoiled = subtract(add(a.plain_words(), b.plain_words(), added), removed)
    assert output["sum"] == context.pack(spoiled).hex()


def add_other_tasks(suite: Suite) -> None:
    fleets: list[tuple[str, str, Sequence[Device]]] = [
        ("a task of format 1", "Cipher", fleet(PLAIN, 4)),
        ("an evaluation in a task of format 1", FLAGS, reporters(EVALUATION_IN_FORMAT_1, 4)),
    ]
    for name, flags, devices in fleets:
        a, b, *sound = devices
        under_aes, tag_under_aes = report_under(a, [AES, AES]), report_under(b, [CHACHA, AES])
        reports = [under_aes, tag_under_aes, *(device.report() for device in sound)]
        comment = f"a report and an admission tag under AES, in {name}"
        replies = led(
            suite, comment, f"{flags} Admission Reply", lead_input(devices, reports), sound
        )
        assert replies == ["begin-again", "stored", "stored", "stored"]
        given = lead_input(devices, [under_aes, sound[0].report()])
        comment = f"one of two is under AES, in {name}"
        suite.invalid("lead", comment, f"{flags} Limit", given, "below-minimum")

    plan = paillier(replace(STATED, min_devices=1))
    a, b = workers = paillier_leading.in_one_segment(under([AES, CHACHA], plan))
    comment = "a report under AES, in a Paillier task of format 2"
    reports = [report_of(a), report_of(b)]
    replies, _ = paillier_leading.led(suite, comment, f"{FLAGS} Reply", workers, reports, [b])
    assert replies == ["begin-again", "stored"]

    # A checked task has a norm bound, so it is of format 1.
    steps = (check(replace(A, cipher=AES)), "not-admitted"), check(A), reveal(1, A)
    followed(suite, "a proposal with an admission tag under AES", "Cipher Admission", *steps)


def asking(devices: Sequence[Device], index: int = 1) -> Json:
    return release_input(devices, members_of(devices, index), index)


def add_releases(suite: Suite) -> None:
    def released(
        comment: str, flags: str, given: Json, devices: list[Reporter], index: int
    ) -> None:
        share = devices[0].deployment.context.pack(unmasking(devices, index))
        assert suite.valid("release", comment, f"{FLAGS} {flags}", given)["share"] == share.hex()

    for comment, flags, devices in (
        ("both ciphers in one share", "Section", under([AES, CHACHA, AES], MIXED)),
        (
            "the last of 4 aggregators, under AES alone",
            "Section Parties",
            under([AES, AES], replace(MIXED_STATED, parties=4)),
        ),
    ):
        index = devices[0].deployment.parties - 1
        released(comment, flags, asking(devices, index), devices, index)

    # A device that repeats its nonce under the other cipher gives one list two sets of tags.
    devices = under([AES, CHACHA], STATED)
    earlier = {name: asking(devices)[name] for name in ("list", "members")}
    given = asking(under([CHACHA, CHACHA], STATED)) | {"earlier": earlier}
    assert given["list"] == earlier["list"]
    comment = "the same list with a tag under the other cipher gets the first share"
    released(comment, "Repeated", given, devices, 1)


def add_refused_releases(suite: Suite) -> None:
    a, b = fleet(SMALL, 2)
    given = asking([a, replace(b, cipher=AES)])
    comment = "a tag under AES, in a task of format 1"
    suite.invalid("release", comment, "Cipher Admission", given, "not-admitted")

    devices = under([CHACHA, AES], STATED)
    members = members_of(devices, 1)
    first, second = members.members

    def with_tag(tag: bytes) -> Json:
        changed = [first, replace(second, admission_tag=tag)]
        return release_input(devices, replace(members, members=changed))

    for comment, flags, given in (
        (
            "a tag under AES, in an evaluation in a task of format 1",
            "Brief",
            asking(under([CHACHA, AES], EVALUATION_IN_FORMAT_1)),
        ),
        ("a changed tag under AES", "Tampered", with_tag(flipped(second.admission_tag, 15))),
        (
            "another aggregator's tag under AES",
            "Binding",
            with_tag(devices[1].report_keys[0].admission_tag),
        ),
    ):
        suite.invalid("release", comment, f"{FLAGS} Admission {flags}", given, "not-admitted")
