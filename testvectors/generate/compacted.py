"""The tasks with compact reports that the cases share, and a second way to their payloads."""

from dataclasses import replace

from reference.ring import Vector, add
from reference.wire import pieces

from .deployment import Deployment, Device, buffer, trained
from .safeguards import fields
from .sectioned import METRICS

# A value keeps its top bits only if the words nearly fill the ring.
STATED = Deployment([trained("w", 5)], frac_bits=27, max_devices=4, scales="stated", bits=8)
FOLLOWING = replace(STATED, scales="following", prescales=[1])
# At these prescales, two of `reporters` fit, and keep enough bits.
MIXED = Deployment(
    [trained("a", 3), buffer("b", 2), trained("c", 7), buffer("n", dtype="i64")],
    max_devices=4,
    max_weight=16,
    metrics=METRICS[:1],
    scales="following",
    prescales=[15, 45, 15, -10, 42],
    bits=7,
)
CHECKED = Deployment([trained("w", 5)], frac_bits=20, norm_bound=2**23, bits=16)
UNCHECKED = replace(CHECKED, safeguards=fields(unchecked=1))


def compact_words(deployment: Deployment) -> list[bool]:
    """For each word of the vector and the scalars, whether it is compact."""
    placement = deployment.context.placement
    spans = [each.values for each in placement.sections if each.section.role == "trained"]
    return [any(at in span for span in spans) for at in range(placement.count)]


def masked_words(device: Device) -> Vector:
    context = device.deployment.context
    masks = map(context.mask, device.report_keys)
    return context.unpack(context.pack(add(device.plain_words(), *masks)))


def payload_of(device: Device, filler: str = "0") -> bytes:
    """Its words as they travel, made as a text of bits with the lowest first."""
    plan, text = device.deployment, ""
    rings = plan.context.placement.rings
    for word, ring, compact in zip(masked_words(device), rings, compact_words(plan), strict=True):
        digits = f"{word:0{ring.bits}b}"
        text += digits[: plan.bits][::-1] if compact else filler * (-len(text) % 8) + digits[::-1]
    text += filler * (-len(text) % 8)
    return bytes(int(byte[::-1], 2) for byte in pieces(text.encode(), 8))


def taken_words(device: Device) -> Vector:
    """What the leader takes: even top bits go on with 10...0, and odd ones with 01...1."""
    plan, taken = device.deployment, []
    for word, compact in zip(masked_words(device), compact_words(plan), strict=True):
        top = f"{word:032b}"[: plan.bits]
        rest = "1" + "0" * 32 if top.endswith("0") else "0" + "1" * 32
        taken.append(int((top + rest)[:32], 2) if compact else word)
    return taken


def admission_tags(device: Device) -> bytes:
    return b"".join(other.admission_tag for other in device.report_keys[1:])
