"""The deployments and devices that the servers' cases share."""

from collections.abc import Sequence

from reference.messages import Member, Members
from reference.ring import add

from .deployment import (
    Deployment,
    Device,
    buffer,
    push_of,
    trained,
)
from .draws import draw_floats

SMALL = Deployment([trained("w", 3)], max_devices=3)
TWO_SEGMENTS = Deployment([trained("w", 14)])
WITH_SCALARS = Deployment(
    [trained("w", 5)], parties=3, ring=16, frac_bits=7, max_weight=20, metrics=[("loss", 10.0)]
)
WITH_BUFFERS = Deployment(
    [trained("a", 2), buffer("n", dtype="i64")],
    parties=4,
    ring=64,
    frac_bits=30,
    clip=4.0,
    rounding="stochastic",
    max_weight=1000,
    metrics=[("loss", 10.0), ("accuracy", 1.0)],
    prescales=[1, -30],
    shift=2,
)


def fleet(deployment: Deployment, count: int) -> list[Device]:
    """Devices with different values and weights, by rising id."""
    devices = []
    for index in range(count):
        name = f"device {index}"
        weight = deployment.max_weight // (index + 1) if deployment.max_weight else 1
        pushes = [
            push_of([100 + index] * length, "i64")
            if tensor.dtype == "i64"
            else push_of(draw_floats(name, length, 1.1))
            for tensor, length in zip(deployment.tensors, deployment.layout.lengths, strict=True)
        ]
        devices.append(Device(deployment, name, pushes=pushes, weight=weight))
    return sorted(devices, key=lambda device: device.keys.id)


def plain_sum(devices: Sequence[Device]) -> str:
    words = add(*(device.plain_words() for device in devices))
    return devices[0].deployment.context.pack(words).hex()


def members_of(devices: Sequence[Device], index: int) -> Members:
    members = [Member(d.keys.id, d.nonce, d.report_keys[index].admission_tag) for d in devices]
    return Members(devices[0].deployment.context.round.number, members)
