"""Tasks, rounds and devices for the cases to use. Nothing here refuses a bad one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import frexp, prod

from reference.brief import KINDS, SUMS, Brief
from reference.ciphers import AES, CHACHA, MaskCipher
from reference.context import Context
from reference.dtypes import DTYPES, FLOATS, join_bits
from reference.keys import DeviceKeys, ReportKeys, rounding_seed
from reference.layout import ROLES, Layout, Tensor
from reference.operations import Json, answer, to_json
from reference.paillier import PublicKey
from reference.primitives import public_key, sha256
from reference.report import Header, assemble, content_of
from reference.ring import add
from reference.round import Round
from reference.task import RINGS, ROUNDINGS, SCALES, UPDATES, Task
from reference.wire import byte_list, list_of, message, u8, u32, u64, varint

from .draws import draw, draw_floats
from .moduli import number_bytes
from .oracle import Scale, dithers, f32, in_type, pack, unpack

AGGREGATOR_SECRETS = [draw(f"aggregator {index}") for index in range(5)]
AGGREGATORS = [public_key(secret) for secret in AGGREGATOR_SECRETS]
COLLECTOR_SECRET = draw("collector")
MODEL = sha256(b"a model")
NO_MODEL = sha256(b"")


def trained(name: str, *shape: int, dtype: str = "f32") -> Tensor:
    return Tensor(name, dtype, shape, "trained")


def buffer(name: str, *shape: int, dtype: str = "f32") -> Tensor:
    return Tensor(name, dtype, shape, "buffer")


def tensor_bytes(tensor: Tensor) -> bytes:
    shape = list_of([varint(size) for size in tensor.shape])
    choices = u8(list(DTYPES).index(tensor.dtype)) + u8(ROLES.index(tensor.role))
    return byte_list(tensor.name.encode()) + shape + choices


def extension(identifier: int, critical: int, data: bytes) -> bytes:
    return identifier.to_bytes(2, "little") + u8(critical) + byte_list(data)


def metric_bytes(metrics: Sequence[tuple[str, float]]) -> bytes:
    return b"".join(byte_list(name.encode()) + f32(bound) for name, bound in metrics)


def brief_bytes(brief: Brief) -> bytes:
    start = u8(KINDS.index(brief.kind)) + u8(brief.attempt) + u32(brief.values) + u8(brief.integers)
    return start + byte_list(brief.names) + byte_list(pack("i16", brief.prescales))


def round_bytes(
    number: int = 7,
    shift: int = 0,
    settings: bytes = b"",
    extensions: bytes = b"",
    model: bytes = MODEL,
) -> bytes:
    fields = u32(number), model, join_bits([shift], 8), byte_list(settings), byte_list(extensions)
    return message(*fields)


@dataclass(frozen=True)
class Deployment:
    tensors: Sequence[Tensor] = (trained("w", 4),)
    parties: int = 2
    update: str = "delta"
    ring: int = 32
    frac_bits: int = 10
    clip: float = 1.0
    rounding: str = "nearest"
    min_devices: int = 2
    max_devices: int = 10
    max_weight: int = 0
    norm_bound: int = 0
    metrics: Sequence[tuple[str, float]] = ()
    prescales: Sequence[int] | None = None
    # With a modulus, the scheme is Paillier.
    modulus: int | None = None
    # With scales, the task is of format 2.
    scales: str | None = None
    # With bits, its reports are compact.
    bits: int | None = None
    # Its safeguards, as their bytes.
    safeguards: bytes | None = None
    # Fields of the task that are given as their bytes, in place of the above.
    raw: Mapping[str, bytes] = field(default_factory=dict)
    shift: int = 0
    brief: Brief | None = None

    @property
    def layout(self) -> Layout:
        digest = sha256(message(*(tensor.digested_bytes() for tensor in self.tensors)))
        lengths = [prod(tensor.shape) for tensor in self.tensors]
        integers = frozenset(at for at, t in enumerate(self.tensors) if t.dtype not in FLOATS)
        return Layout(digest, lengths, [tensor.role for tensor in self.tensors], integers)

    @property
    def tensor_prescales(self) -> list[int]:
        count = len(self.tensors) + (len(self.metrics) if self.scales else 0)
        return [0] * count if self.prescales is None else list(self.prescales)

    @property
    def task_fields(self) -> dict[str, bytes]:
        extensions = b"" if self.safeguards is None else extension(1, 0, self.safeguards)
        if self.modulus is not None:
            extensions += extension(2, 0, number_bytes(self.modulus))
        if self.scales:
            extensions += extension(5, 1, u8(SCALES.index(self.scales)))
        if self.bits is not None:
            extensions += extension(7, 1, u8(self.bits))
        fields = {
            "salt": draw("salt", 16),
            "scheme": u8(self.modulus is not None),
            "aggregators": list_of(AGGREGATORS[: self.parties]),
            "collector": public_key(COLLECTOR_SECRET),
            "layout": self.layout.digest,
            "update": u8(UPDATES.index(self.update)),
            "ring": u8(RINGS.index(self.ring)),
            "frac_bits": pack("i16", [self.frac_bits]),
            "clip": f32(self.clip),
            "rounding": u8(ROUNDINGS.index(self.rounding)),
            "min_devices": u32(self.min_devices),
            "max_devices": u32(self.max_devices),
            "max_weight": u32(self.max_weight),
            "norm_bound": u32(self.norm_bound),
            "metrics": byte_list(metric_bytes(self.metrics)),
            "prescales": byte_list(pack("i16", self.tensor_prescales)),
            "extensions": byte_list(extensions),
        }
        assert self.raw.keys() <= fields.keys()
        return {**fields, **self.raw}

    @property
    def task(self) -> bytes:
        return message(*self.task_fields.values())

    @property
    def file(self) -> bytes:
        return message(byte_list(self.task), list_of([tensor_bytes(t) for t in self.tensors]))

    @property
    def model(self) -> bytes:
        return NO_MODEL if self.brief and self.brief.kind in SUMS else MODEL

    @property
    def round(self) -> bytes:
        brief = extension(5, 1, brief_bytes(self.brief)) if self.brief else b""
        return round_bytes(shift=self.shift, extensions=brief, model=self.model)

    @property
    def context(self) -> Context:
        task = Task.read(self.task, self.layout)
        return Context(task, self.layout, Round.read(self.round), PublicKey.of(task))


@dataclass(frozen=True)
class Push:
    dtype: str
    values: bytes
    base: bytes | None = None
    scale: bytes | None = None
    zero_point: int | None = None

    def readings(self) -> list[dict[str, float]]:
        """For each value, its `x` in a tensor of each role."""
        values = unpack(self.dtype, self.values)
        bases = unpack(self.dtype, self.base) if self.base else [self.zero_point or 0] * len(values)
        differences = [value - base for value, base in zip(values, bases, strict=True)]
        if self.scale is not None:
            (scale,) = unpack("f32", self.scale)
            values = differences = [in_type("f32", scale * each) for each in differences]
        elif self.base:
            differences = [in_type(self.dtype, each) for each in differences]
        return [{"trained": d, "buffer": v} for d, v in zip(differences, values, strict=True)]


def push_of(values: Sequence[float], dtype: str = "f32") -> Push:
    return Push(dtype, pack(dtype, values))


@dataclass(frozen=True)
class Device:
    """A device in one round. By default it reports arbitrary values and all the metrics."""

    deployment: Deployment = Deployment()
    name: str = "device"
    attempt: int = 0
    measures: Sequence[Push] = ()
    pushes: Sequence[Push] | None = None
    metrics: Mapping[str, float] | None = None
    # Given after `metrics`, under names that those have already.
    repeated_metrics: Sequence[tuple[str, float]] = ()
    weight: int = 1
    segment_size: int = 64
    clock: int = 1_700_000_000
    cipher: MaskCipher = CHACHA

    @property
    def public(self) -> bytes:
        return public_key(draw(self.name))

    @property
    def keys(self) -> DeviceKeys:
        if self.deployment.modulus is not None:
            return DeviceKeys.agree(draw(self.name), AGGREGATORS[:1], sha256(self.deployment.task))
        return DeviceKeys.derive(draw(self.name), AGGREGATORS[: self.deployment.parties])

    @property
    def nonce(self) -> bytes:
        return draw(f"{self.name} nonce {self.attempt}", 16)

    @property
    def report_keys(self) -> list[ReportKeys]:
        context, pairs = self.deployment.context, enumerate(self.keys.pairs)
        return [context.report_keys(pair, index, self.nonce, self.cipher) for index, pair in pairs]

    @property
    def rounding_seed(self) -> bytes:
        task, round_ = sha256(self.deployment.task), sha256(self.deployment.round)
        return rounding_seed(self.keys.pairs, task, self.nonce, round_)

    @property
    def given_pushes(self) -> Sequence[Push]:
        if self.pushes is not None:
            return self.pushes
        count, largest = self.deployment.layout.values, 1.1 * self.deployment.clip
        return [push_of(draw_floats(f"{self.name} values {self.attempt}", count, largest))]

    @property
    def given_metrics(self) -> Mapping[str, float]:
        if self.metrics is not None:
            return self.metrics
        bounds = self.deployment.metrics
        return {name: draw_floats(self.name + name, 1, bound)[0] for name, bound in bounds}

    def installed(self) -> Json:
        """What a device has before it hears of any task."""
        layout = self.deployment.layout
        spans = zip(layout.lengths, layout.roles, strict=True)
        tensors = [{"len": length, "role": role} for length, role in spans]
        return {"keys": self.keys.write(), "layout": layout.digest, "tensors": tensors}

    @property
    def operation(self) -> str:
        return "aes-report" if self.cipher == AES else "report"

    def report_input(self) -> Json:
        metrics = [*self.given_metrics.items(), *self.repeated_metrics]
        return {
            "task": self.deployment.task,
            **self.installed(),
            "round": self.deployment.round,
            "model": self.deployment.model,
            "weight": self.weight,
            "segment_size": self.segment_size,
            "clock": u64(self.clock),
            "nonce": self.nonce,
            "measures": [vars(push) for push in self.measures],
            "pushes": [vars(push) for push in self.given_pushes],
            "metrics": [{"name": name, "value": f32(x)} for name, x in metrics],
        }

    def report(self) -> bytes:
        if self.weight == 0:
            # A device must not send this, but no server can tell.
            context, keys, sound = (
                self.deployment.context,
                self.report_keys,
                replace(self, weight=1).report(),
            )
            words = context.pack(add(self.plain_words(), *map(context.mask, keys)))
            return assemble(
                keys[0].segment_key, Header.read(sound), words + content_of(sound)[len(words) :]
            )
        output = answer(self.operation, to_json(self.report_input()))["output"]
        return bytes.fromhex(output["report"])

    def scaled_values(self) -> list[tuple[Scale, float]]:
        plan, layout = self.deployment, self.deployment.layout
        readings = iter([each for push in self.given_pushes for each in push.readings()])
        scaled = []
        for length, role, own in zip(
            layout.lengths, layout.roles, plan.tensor_prescales, strict=True
        ):
            prescale = own + plan.shift * (role == "trained")
            scale = Scale(plan.ring, plan.clip, plan.frac_bits, prescale, self.weight)
            scaled += [(scale, next(readings)[role]) for _ in range(length)]
        return scaled

    def plain_words(self) -> list[int]:
        """The vector and the scalars without masks, by the oracle."""
        plan, scaled = self.deployment, self.scaled_values()
        noise = dithers(self.rounding_seed if plan.rounding == "stochastic" else None, len(scaled))
        words = [scale.word(x, dither) for (scale, x), dither in zip(scaled, noise, strict=True)]
        if plan.max_weight:
            words.append(self.weight)
        for name, bound in plan.metrics:
            scale = Scale(64, bound, frac_bits=31 - frexp(in_type("f32", bound))[1])
            words.append(scale.word(in_type("f32", self.given_metrics[name])))
        return words
