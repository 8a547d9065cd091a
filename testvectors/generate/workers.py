"""The Paillier tasks and the workers' reports that the cases share."""

from dataclasses import replace

from reference.packing import to_plaintexts
from reference.report import Header, assemble
from reference.ring import RING_64, add

from .deployment import Deployment, Device, buffer, push_of, trained
from .fleets import fleet
from .moduli import KEY_2049, N, encrypted


def paillier(deployment: Deployment, modulus: int = N) -> Deployment:
    return replace(deployment, parties=1, modulus=modulus)


METRICS = [("loss", 10.0), ("accuracy", 1.0)]

SHORT = paillier(Deployment([trained("w", 3)], max_devices=3))
SCALARS_16 = paillier(
    Deployment([trained("w", 5)], ring=16, frac_bits=7, max_weight=20, metrics=METRICS)
)
TWO_PLAINTEXTS = paillier(Deployment([trained("w", 63)], metrics=METRICS[:1]))
BUFFERS_64 = paillier(
    Deployment(
        [trained("a", 29), buffer("n", dtype="i64")],
        ring=64,
        frac_bits=30,
        clip=4.0,
        rounding="stochastic",
        max_weight=1000,
        metrics=METRICS,
        prescales=[1, -30],
        shift=2,
    ),
    KEY_2049.public.n,
)

# In each ring, tasks whose sums reach M exactly. The odd-looking numbers are its factors.
FULL_RINGS = [
    paillier(Deployment(ring=16, clip=4681, frac_bits=0, max_devices=7)),
    paillier(Deployment(frac_bits=0, min_devices=1, max_devices=1, max_weight=2**31 - 1)),
    paillier(
        Deployment(
            ring=64,
            clip=649_657,
            frac_bits=0,
            max_devices=7 * 92_737,
            max_weight=7 * 73 * 127 * 337,
        )
    ),
]

SIGNS = [1, 0, -1, 0, 1, -1, -1, 1]


def extreme_fleet(ring: int) -> list[Device]:
    """Three workers that send L times SIGNS, where 3 L is nearly M."""
    clip, frac_bits = (0x2AAA, 0) if ring == 16 else (0xAAAAAA, ring - 26)
    deployment = Deployment(
        [trained("w", len(SIGNS))], ring=ring, clip=clip, frac_bits=frac_bits, max_devices=3
    )
    pushes = [push_of([1e9 * sign for sign in SIGNS])]
    return [replace(worker, pushes=pushes) for worker in fleet(paillier(deployment), 3)]


def ciphertexts_of(worker: Device) -> list[int]:
    context = worker.deployment.context
    return [
        encrypted(context.paillier_key, plaintext, f"{worker.name} {worker.attempt} {place}")
        for place, plaintext in enumerate(to_plaintexts(context, worker.plain_words()))
    ]


def report_of(worker: Device, ciphertexts: list[int] | None = None, extra: bytes = b"") -> bytes:
    """The worker's report, or a well tagged one with other ciphertexts or with bytes after them."""
    context, (keys,) = worker.deployment.context, worker.report_keys
    words = RING_64.unpack(context.paillier_key.write(ciphertexts or ciphertexts_of(worker)))
    content = RING_64.pack(add(words, RING_64.mask(keys.vector_seed, len(words), keys.cipher)))
    header = Header(
        context.task.digest[:8],
        worker.keys.id,
        context.round.number,
        context.round.digest[:8],
        worker.nonce,
        worker.segment_size,
        worker.clock,
    )
    return assemble(keys.segment_key, header, content + extra)
