"""`task`, `task-file`, `round`, `request` and `poll`, in format 2."""

from dataclasses import replace
from hashlib import sha256

from reference import packets
from reference.brief import NOTICES, Brief
from reference.wire import u8, u32, u64

from .deployment import Deployment, brief_bytes, buffer, extension, metric_bytes, round_bytes
from .draws import draw
from .faults import flipped, framing_faults, padded, with_byte
from .packets import DEVICE, NONCE, PAIR, POLL, news
from .safeguards import extended, fields
from .sectioned import FOLLOWING, METRICS, MIXED, STATED
from .suite import Suite
from .tasks import task_input
from .workers import paillier

PLAIN = Deployment()
MEASURED = replace(STATED, metrics=METRICS)
FORMAT_2 = extension(5, 1, u8(1))


def named(*names: str) -> Brief:
    metrics = metric_bytes([(name, 1.0) for name in names])
    return Brief("evaluate", names=metrics, prescales=[0] * len(names))


TRAIN = Brief("train", prescales=[3])
EVALUATE = named("loss")
SUM = Brief("sum", values=4, names=b"s", prescales=[0])
NOISY_SUM = replace(SUM, kind="noisy sum")

VALID_BRIEFS = {
    "training, at the last attempt and the extreme prescales": Brief(
        "train", attempt=255, prescales=[4096, -4096]
    ),
    "training with 64 prescales": replace(TRAIN, prescales=range(64)),
    "an evaluation of one metric": EVALUATE,
    "an evaluation of 16 metrics, one with 32 bytes": named(*"abcdefghijklmno", "p" * 32),
    "a sum of 2^32 - 1 values, whose name has 64 bytes": replace(
        SUM, values=2**32 - 1, names=b"n" * 64
    ),
    "a sum of one integer, whose name is not UTF-8": Brief("sum", 0, 1, True, b"\xff", [0]),
    "a bounded evaluation": replace(EVALUATE, integers=True),
    "a noisy sum": NOISY_SUM,
    **{f"the notice {kind}": Brief(kind) for kind in NOTICES},
}

MALFORMED_BRIEFS = {
    "training with a value": replace(TRAIN, values=1),
    "training with integers": replace(TRAIN, integers=True),
    "training with names": replace(TRAIN, names=EVALUATE.names),
    "training without prescales": Brief("train"),
    "prescale 4097 in a brief": replace(TRAIN, prescales=[0, 4097]),
    "prescale -4097 in a brief": replace(SUM, prescales=[-4097]),
    "an evaluation with a value": replace(EVALUATE, values=1),
    "an evaluation of no metrics": named(),
    "an evaluation of 17 metrics": named(*"abcdefghijklmnopq"),
    "an evaluation of a metric twice": named("a", "b", "a"),
    "an evaluation of a metric with no name": named(""),
    "an evaluation of a metric with 33 bytes": named("a" * 33),
    "an evaluation whose bound is zero": replace(EVALUATE, names=metric_bytes([("a", 0.0)])),
    "an evaluation whose bound is cut": replace(EVALUATE, names=EVALUATE.names[:-1]),
    "an evaluation with a prescale too few": replace(named("a", "b"), prescales=[0]),
    "an evaluation with a prescale too many": replace(EVALUATE, prescales=[0, 0]),
    "a sum of no values": replace(SUM, values=0),
    "a sum with no name": replace(SUM, names=b""),
    "a sum whose name has 65 bytes": replace(SUM, names=b"n" * 65),
    "a sum with no prescale": replace(SUM, prescales=[]),
    "a sum with two prescales": replace(SUM, prescales=[0, 0]),
    "a noisy sum of no values": replace(NOISY_SUM, values=0),
    "a noisy sum of integers": replace(NOISY_SUM, integers=True),
    "a noisy sum with no name": replace(NOISY_SUM, names=b""),
    "a noisy sum with two prescales": replace(NOISY_SUM, prescales=[0, 0]),
    "a notice with a value": Brief("latest", values=1),
    "a notice with integers": Brief("done", integers=True),
    "a notice with a name": Brief("spent", names=b"s"),
    "a notice with a prescale": Brief("latest", prescales=[0]),
}


def add_cases(suite: Suite) -> None:
    add_tasks(suite)
    add_files(suite)
    add_rounds(suite)
    add_packets(suite)


def add_tasks(suite: Suite) -> None:
    skipped = extension(5, 0, b"xy")
    for comment, flags, deployment in (
        ("stated scales, and a prescale for each metric", "Metric", MEASURED),
        ("following scales", "Choice", MIXED),
        ("a device needs no room to follow", "Limit", replace(FOLLOWING, ring=16)),
        (
            "an extension 5 that is not critical leaves format 1",
            "Extension",
            extended(replace(PLAIN, metrics=METRICS), skipped),
        ),
        ("extension 5, skipped and then critical", "Extension", extended(PLAIN, skipped, FORMAT_2)),
    ):
        suite.valid("task", comment, f"Format2 {flags}", task_input(deployment))

    unknown = "critical-extension"
    for comment, flags, deployment, error in (
        ("scales of 2", "Choice", extended(PLAIN, extension(5, 1, u8(2))), "malformed"),
        ("scales of no bytes", "Empty", extended(PLAIN, extension(5, 1, b"")), "malformed"),
        ("scales of 2 bytes", "Extended", extended(PLAIN, extension(5, 1, bytes(2))), "malformed"),
        ("scales twice", "Repeated", extended(PLAIN, FORMAT_2, FORMAT_2), "malformed"),
        (
            "critical extension 6 too",
            "Extension",
            extended(PLAIN, FORMAT_2, extension(6, 1, b"")),
            unknown,
        ),
        ("critical extension 261", "Extension", extended(PLAIN, extension(261, 1, u8(1))), unknown),
        ("no prescales for metrics", "Length", replace(MEASURED, prescales=[0]), "wrong-layout"),
        (
            "a prescale past the metrics",
            "Length",
            replace(MEASURED, prescales=[0] * 4),
            "wrong-layout",
        ),
        (
            "prescales for metrics in format 1",
            "Length",
            replace(MEASURED, scales=None, prescales=[0] * 3),
            "wrong-layout",
        ),
        ("a norm bound in format 2", "Norm", replace(STATED, norm_bound=1000), "norm-bound-task"),
        ("an unused C that overflows", "Limit", replace(FOLLOWING, frac_bits=28), "overflow"),
        ("an unused C of 3 bits", "Limit", replace(FOLLOWING, frac_bits=3), "precision"),
    ):
        suite.invalid("task", comment, f"Format2 {flags}", task_input(deployment), error)


def add_files(suite: Suite) -> None:
    for comment, flags, deployment in (
        ("32,768 devices follow in 32 bits", "Limit", replace(FOLLOWING, max_devices=32_768)),
        (
            "2^32 - 1 devices follow in 64 bits",
            "Limit",
            replace(FOLLOWING, ring=64, max_devices=2**32 - 1),
        ),
        ("32,769 devices at stated scales", "Limit", replace(STATED, max_devices=32_769)),
        ("stated scales in 16 bits", "Limit", replace(STATED, ring=16)),
        ("format 2 with a cap", "Safeguards", replace(MIXED, safeguards=fields(max_rounds=3))),
        ("format 2 under Paillier", "Paillier", paillier(MIXED)),
    ):
        suite.valid("task-file", comment, f"Format2 {flags}", {"file": deployment.file})

    no_room = "no-room-to-follow"
    for comment, flags, deployment, error in (
        (
            "32,769 devices follow in 32 bits",
            "Limit",
            replace(FOLLOWING, max_devices=32_769),
            no_room,
        ),
        ("following scales in 16 bits", "Limit", replace(FOLLOWING, ring=16), no_room),
        (
            "a scaled integer in format 2",
            "Role",
            replace(FOLLOWING, tensors=[buffer("n", dtype="i32")]),
            "scaled-integer",
        ),
        ("no prescales for metrics", "Length", replace(MEASURED, prescales=[0]), "wrong-layout"),
        ("a norm bound that follows", "Norm", replace(FOLLOWING, norm_bound=99), "norm-bound-task"),
    ):
        suite.invalid("task-file", comment, f"Format2 {flags}", {"file": deployment.file}, error)


def add_rounds(suite: Suite) -> None:
    def valid(comment: str, extensions: bytes) -> None:
        data = round_bytes(extensions=extensions)
        output = suite.valid("round", comment, "Format2 Brief", {"round": data})
        assert output["digest"] == sha256(data).hexdigest()

    def invalid(comment: str, flags: str, extensions: bytes, error: str = "malformed") -> None:
        given = {"round": round_bytes(extensions=extensions)}
        suite.invalid("round", comment, f"Format2 {flags}", given, error)

    sound = brief_bytes(SUM)
    critical = extension(5, 1, sound)
    for comment, brief in VALID_BRIEFS.items():
        valid(comment, extension(5, 1, brief_bytes(brief)))
    valid("a brief, and an extension 5 that is not critical", critical + extension(5, 0, b"x"))

    for comment, brief in MALFORMED_BRIEFS.items():
        invalid(comment, "Brief", extension(5, 1, brief_bytes(brief)))
    # The bytes are: kind, attempt, four of values, the flag, two of names and three of prescales.
    for comment, flags, data in (
        ("a brief of no bytes", "Empty", b""),
        ("a brief without its last byte", "Truncated", sound[:-1]),
        ("a brief with a byte more", "Extended", sound + b"\0"),
        ("a brief of kind 7", "Choice", with_byte(brief_bytes(Brief("spent")), 0, 7)),
        ("a brief whose flag is 2", "Choice", with_byte(sound, 6, 2)),
        ("a padded length of a brief's names", "Varint", padded(sound, 7)),
        ("a padded length of a brief's prescales", "Varint", padded(sound, 9)),
        ("a prescale and a half in a brief", "Truncated", with_byte(sound, 9, 3) + b"\0"),
    ):
        invalid(comment, f"Brief {flags}", extension(5, 1, data))
    invalid("a brief twice", "Extension Repeated", critical * 2)
    other = critical + extension(4, 1, b"")
    invalid("a brief, and critical extension 4", "Extension", other, "critical-extension")


def add_packets(suite: Suite) -> None:
    body = with_byte(POLL[:-16], 1, packets.LATEST)
    latest = packets.tagged_request(PAIR, body)
    given = {"pair": PAIR, "packet": latest}
    assert suite.valid("request", "a request for the latest", "Format2 Choice", given)["kind"] == 5
    for comment, flags, data, error in framing_faults("a request for the latest", body):
        packet = packets.tagged_request(PAIR, data)
        suite.invalid("request", comment, f"Format2 {flags}", given | {"packet": packet}, error)
    for comment, packet in (
        ("a request for the latest with a changed tag", flipped(latest, -1)),
        ("a poll that was changed to kind 5", body + POLL[-16:]),
    ):
        suite.invalid("request", comment, "Format2 Tampered", given | {"packet": packet}, "tag")

    late = u8(1) + u8(packets.REPLIES.index("late"))
    notice = u8(1) + u32(0) + draw("notice") + u32(53) + u64(16) + u32(0) + late
    answer = packets.tagged_answer(PAIR, POLL, news(notice))
    given = DEVICE.installed() | {"nonce": NONCE, "answer": answer}
    announced = suite.valid("poll", "news of a notice", "Format2 Reply", given)["news"]["round"]
    assert (announced["seconds_left"], announced["reply"]) == (0, "late")
