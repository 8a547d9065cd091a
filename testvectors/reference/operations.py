"""The table of operations in docs/conformance.md."""

from collections.abc import Callable
from functools import partial
from typing import Any

from . import (
    client,
    packets,
    paillier_servers,
    patches,
    primitives,
    radio,
    servers,
    session,
    shares,
    slip,
    verdict,
)
from .brief import Brief
from .check_messages import NamedBytes, Nonces, Order, Proposal, Reveal
from .ciphers import AES, CHACHA, MaskCipher
from .context import Context
from .dtypes import FLOATS, exact_values, join_bits, power_of_two, read_bound
from .encoding import Encoder, Given, dithers, split_push
from .follower import Follower
from .joint import carry_out
from .keys import DeviceKeys, ReportKeys
from .layout import Layout, Tensor
from .messages import MemberList, Members, SealedShare, Verdicts
from .opening import open_round
from .orders import count_rounds, read_orders
from .packing import to_plaintexts
from .parts import read_parts
from .projection import ROWS, project
from .record import Record, Value
from .refusal import RefusalError
from .report import make_report
from .ring import RING_32, RING_64, Ring, Vector, add, matmul, multiply, negate, subtract
from .roster import read_roster
from .round import Round
from .task import UPDATES, Task
from .task_file import TaskFile
from .update import Update
from .wire import u64

Json = dict[str, Any]


def to_json(value: object) -> Any:
    """The value, with all its bytes in hexadecimal."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value


class Input:
    """A case's input. Indexing gives a field as it stands in the JSON."""

    def __init__(self, fields: Json) -> None:
        self.fields = fields

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def hex(self, name: str) -> bytes:
        return bytes.fromhex(self[name])

    def optional_hex(self, name: str) -> bytes | None:
        return None if self.fields.get(name) is None else self.hex(name)

    def hex_list(self, name: str) -> list[bytes]:
        return [bytes.fromhex(item) for item in self[name]]

    def u64(self, name: str) -> int:
        return int.from_bytes(self.hex(name), "little")

    def objects(self, name: str) -> list["Input"]:
        return [Input(item) for item in self[name]]

    def ring(self) -> Ring:
        return Ring(self["ring"])

    def words(self, name: str) -> Vector:
        return self.ring().unpack(self.hex(name))

    def vectors(self, name: str) -> list[Vector]:
        return [self.ring().unpack(share) for share in self.hex_list(name)]

    def dealer(self) -> shares.Dealer:
        return shares.Dealer(self.ring(), self.hex_list("seeds"), self["operation"])

    def device(self) -> DeviceKeys:
        return DeviceKeys.read(self.hex("keys"))

    def layout(self) -> Layout:
        tensors = self["tensors"]
        return Layout(self.hex("layout"), [t["len"] for t in tensors], [t["role"] for t in tensors])

    def round(self) -> Round:
        return Round.read(self.hex("round"))

    def aggregator_context(self) -> Context:
        """That of an aggregator whose first round this is."""
        return open_round(TaskFile.read(self.hex("file")), self.round())

    def collector_context(self) -> Context:
        file = TaskFile.read(self.hex("file"))
        return Context(file.task, file.layout, self.round(), file.key)

    def sealed_shares(self) -> list[SealedShare]:
        return [SealedShare.read(share) for share in self.hex_list("shares")]

    def primes(self) -> list[int]:
        return [int.from_bytes(bytes.fromhex(prime), "little") for prime in self["primes"] or []]

    def pushed(self, name: str) -> list[Given]:
        return [
            value
            for push in self.objects(name)
            for value in split_push(
                push["dtype"],
                push.hex("values"),
                push.optional_hex("base"),
                push.optional_hex("scale"),
                push["zero_point"],
            )
        ]


def run_chacha20(given: Input) -> Json:
    key, nonce = given.hex("key"), given.hex("nonce")
    return {"keystream": primitives.chacha20(key, given["len"], given["counter"], nonce)}


def run_poly1305(given: Input) -> Json:
    return {"tag": primitives.poly1305(given.hex("key"), given.hex("message"))}


def run_hkdf(given: Input) -> Json:
    key = primitives.hkdf_extract(given.hex("ikm"), given.hex("salt"))
    return {"okm": primitives.hkdf_expand(key, given.hex("info"), given["len"])}


def run_x25519(given: Input) -> Json:
    return {"shared": primitives.x25519(given.hex("secret"), given.hex("public"))}


def run_ring(given: Input) -> Json:
    ring, a, b = given.ring(), given.words("a"), given.words("b")
    return {
        "sum": ring.pack(add(a, b)),
        "difference": ring.pack(subtract(a, b)),
        "product": ring.pack(multiply(a, b)),
        "negation": ring.pack(negate(a)),
    }


def run_matmul(given: Input) -> Json:
    a, b = RING_64.unpack(given.hex("a")), RING_64.unpack(given.hex("b"))
    return {"product": RING_64.pack(matmul(a, b, given["rows"], given["inner"], given["columns"]))}


def run_mask(given: Input, cipher: MaskCipher = CHACHA) -> Json:
    ring, vector = given.ring(), given.words("vector")
    masks = [ring.mask(seed, len(vector), cipher) for seed in given.hex_list("seeds")]
    return {"vector": ring.pack(add(vector, *masks))}


def run_encode(given: Input) -> Json:
    encoder = Encoder(
        clip=read_bound(given.hex("clip"), "bound"),
        frac_bits=given["frac_bits"],
        weight=1 if given["weight"] is None else given["weight"],
    )
    scale = power_of_two(given["prescale"])
    prescaled = [x * scale for x in exact_values(given["dtype"], given.hex("values"))]
    dither = dithers(given.optional_hex("rounding_seed"), len(prescaled))
    words = given.ring().pack(encoder.encode(prescaled, dither))
    return {"words": words, "clipped": encoder.count_clipped(prescaled)}


def run_fixed(given: Input) -> Json:
    values = exact_values(given["dtype"], given.hex("values"))
    bound = read_bound(given.hex("bound"), "bound")
    return {"words": RING_64.pack(shares.to_fixed(values, given["frac_bits"], bound))}


def run_unfixed(given: Input) -> Json:
    dtype, words = FLOATS[given["dtype"]], RING_64.unpack(given.hex("words"))
    return {"values": join_bits(shares.from_fixed(words, given["frac_bits"], dtype), dtype.width)}


def run_share(given: Input) -> Json:
    ring = given.ring()
    parts = shares.share(ring, given.words("secret"), given.hex_list("seeds"))
    return {"shares": [ring.pack(part) for part in parts]}


def run_keys(given: Input) -> Json:
    secret = given.hex("secret")
    keys = DeviceKeys.derive(secret, given.hex_list("aggregators"))
    return {"public": primitives.public_key(secret), "keys": keys.write()}


def run_report_keys(given: Input) -> Json:
    keys = ReportKeys(
        given.hex("pair"), given.hex("task"), given["index"], given.hex("nonce"), given.hex("round")
    )
    return {
        "vector_seed": keys.vector_seed,
        "scalar_seed": keys.scalar_seed,
        "segment_key": keys.segment_key,
        "admission_tag": keys.admission_tag,
    }


def run_layout(given: Input) -> Json:
    layout = Layout.of([Tensor(**tensor) for tensor in given["tensors"]])
    return {"digest": layout.digest, "values": layout.values}


def run_task(given: Input) -> Json:
    task = Task.read(given.hex("task"), given.layout())
    given.device().check_masking(task)
    update = UPDATES.index(task.update)
    return {"digest": task.digest, "update": update, "max_weight": task.max_weight}


def run_task_file(given: Input) -> Json:
    file = TaskFile.read(given.hex("file"))
    return {
        "task": file.task.digest,
        "layout": file.layout.digest,
        "sigma": file.safeguards.sigma,
        "max_rounds": file.safeguards.max_rounds,
        "checked": int(file.checked),
    }


def run_round(given: Input) -> Json:
    round_ = given.round()
    names = "digest", "number", "model", "shift", "settings"
    return {name: getattr(round_, name) for name in names}


def run_report(given: Input, cipher: MaskCipher = CHACHA) -> Json:
    layout = given.layout()
    context = Context(Task.read(given.hex("task"), layout), layout, given.round())
    # Without a norm bound, measuring never fails.
    measured = given.pushed("measures") if context.contents.norm_bound else []
    metrics: dict[bytes, bytes] = {}
    for metric in given.objects("metrics"):
        metrics.setdefault(metric["name"].encode(), metric.hex("value"))
    update = Update(given.hex("model"), measured, given.pushed("pushes"), given["weight"], metrics)
    nonce, size, clock = given.hex("nonce"), given["segment_size"], given.u64("clock")
    report, clipped = make_report(context, given.device(), update, nonce, size, clock, cipher)
    return {"report": report, "clipped": clipped}


def open_round_fields(round_: packets.OpenRound) -> Json:
    return {
        "number": round_.number,
        "digest": round_.digest,
        "len": round_.length,
        "model_len": u64(round_.model_length),
        "seconds_left": round_.seconds_left,
        "reply": round_.reply,
    }


def news_fields(news: packets.News) -> Json:
    return {
        "task": news.task,
        "task_len": news.task_length,
        "clock": u64(news.clock),
        "poll_after": news.poll_after,
        "round": open_round_fields(news.round) if news.round else None,
    }


def run_poll(given: Input) -> Json:
    device = given.device()
    request = packets.poll(device, given.hex("layout"), given.hex("nonce"))
    got = packets.read_answer(device, request, given.hex("answer"), packets.NEWS)
    news = news_fields(got.news) if got.news else None
    return {"request": request, "reply": got.reply, "news": news}


def run_fetch(given: Input) -> Json:
    device = given.device()
    wanted = given.hex("digest"), given.u64("offset"), given["len"]
    request = packets.fetch(device, given.hex("nonce"), *wanted)
    got = packets.read_answer(device, request, given.hex("answer"), packets.CHUNK)
    data = None if got.chunk is None else packets.open_chunk(device, *wanted, got.chunk)
    return {"request": request, "reply": got.reply, "bytes": data}


def run_upload(given: Input) -> Json:
    device, report = given.device(), given.hex("report")
    begin = packets.begin(device, report, times_answered=0)
    got = packets.read_answer(device, begin, given.hex("answer"), packets.PROGRESS)
    frames = packets.burst(device, report, got.progress) if got.progress else []
    return {"begin": begin, "reply": got.reply, "frames": frames}


def run_radio_poll(given: Input) -> Json:
    asked = given.hex("layout"), given.hex("nonce"), bool(given["latest"])
    poll = radio.Poll(given.device(), given["packet_size"], *asked)
    for packet in given.hex_list("answers"):
        poll.take(packet)
    got = poll.answer or packets.Answer()
    news = news_fields(got.news) if got.news else None
    return {"request": poll.request, "reply": got.reply, "news": news}


def run_radio_fetch(given: Input) -> Json:
    offset = given.u64("offset")
    asked = given.hex("nonce"), given.hex("digest"), range(offset, offset + given["len"])
    fetch = radio.Fetch(given.device(), given["packet_size"], given["burst"], *asked)
    for packet in given.hex_list("answers"):
        fetch.take(packet)
    got = fetch.listener.answer or packets.Answer()
    return {
        "request": fetch.listener.request,
        "reply": got.reply,
        "bytes": fetch.data,
        "again": None if fetch.has_ended else fetch.request(),
    }


def run_radio_upload(given: Input) -> Json:
    upload = radio.Upload(given.device(), given["packet_size"], given.hex("report"))
    upload.take(given.hex("answer"))
    got = upload.answer or packets.Answer()
    frames = upload.frames(got.progress) if got.progress else []
    return {"open": upload.request, "reply": got.reply, "frames": frames}


def run_request(given: Input) -> Json:
    packet = given.hex("packet")
    read = radio.read_request if radio.is_request(packet) else packets.read_request
    return {"kind": read(given.hex("pair"), packet)}


def run_patches(given: Input) -> Json:
    chosen = patches.choose(given.round(), given.hex("held"))
    if chosen is None:
        return {"digest": None, "len": None}
    return {"digest": chosen.digest, "len": u64(chosen.length)}


def run_patch(given: Input) -> Json:
    return {"model": patches.apply(given.hex("model"), given.hex("patch"))}


def run_message(given: Input) -> Json:
    copies: dict[str, Callable[[bytes], bytes]] = {
        "members": lambda data: Members.read(data).write(),
        "verdicts": lambda data: Verdicts.read(data).write(),
        "member-list": lambda data: MemberList.read(data).write(),
        "sealed-share": lambda data: SealedShare.read(data).write(),
        "proposal": lambda data: Proposal.read(data).write(),
        "nonces": lambda data: Nonces.read(data).write(),
        "order": lambda data: Order.read(data).write(),
        "deal": lambda data: NamedBytes.read(data).write(),
        "opening": lambda data: NamedBytes.read(data).write(),
        "reveal": lambda data: Reveal.read(data).write(),
        "session": session.copy_message,
        "client": client.copy_message,
    }
    return {"message": copies[given["kind"]](given.hex("message"))}


def run_lead(given: Input) -> Json:
    context, secrets = given.aggregator_context(), given.hex_list("secrets")
    rosters = [[bytes.fromhex(key) for key in roster] for roster in given["rosters"]]
    if context.key:
        return lead_workers(paillier_servers.PaillierLeader(context, secrets[0], rosters[0]), given)
    leader = servers.Leader(context, secrets[0], rosters[0])
    others = [servers.Aggregator(context, secrets[i], rosters[i]) for i in range(1, len(secrets))]

    replies = [leader.store(report) for report in given.hex_list("reports")]
    members = [leader.members_for(other) for other in others]
    verdicts = [other.verdicts(sent) for other, sent in zip(others, members, strict=True)]
    leader.drop_rejected(verdicts)
    member_list = leader.freeze()
    released = [each.release(member_list, leader.members_for(each)) for each in (leader, *others)]
    return {
        "replies": replies,
        "members": [sent.write() for sent in members],
        "verdicts": [sent.write() for sent in verdicts],
        "list": member_list.write(),
        "sum": context.pack(add(*released)),
    }


def lead_workers(leader: paillier_servers.PaillierLeader, given: Input) -> Json:
    replies = [leader.store(report) for report in given.hex_list("reports")]
    leader.drop_invalid()
    member_list = leader.freeze()
    return {
        "replies": replies,
        "members": [],
        "verdicts": [],
        "list": member_list.write(),
        "sum": leader.release_products(member_list),
    }


def run_release(given: Input) -> Json:
    context = given.aggregator_context()
    aggregator = servers.Aggregator(context, given.hex("secret"), given.hex_list("roster"))

    def release(asked: Input) -> Vector:
        member_list = MemberList.read(asked.hex("list"))
        return aggregator.release(member_list, Members.read(asked.hex("members")))

    if given["earlier"] is not None:
        release(Input(given["earlier"]))
    return {"share": context.pack(release(given))}


def run_collect(given: Input) -> Json:
    context, secret = given.collector_context(), given.hex("collector")
    sealed = given.sealed_shares()
    if context.key:
        count, total = paillier_servers.collect(context, secret, given.primes(), sealed)
    else:
        count, total = servers.collect(context, secret, sealed)
    return {"count": count, "sum": context.pack(total)}


def run_judge(given: Input) -> Json:
    context, secret = given.collector_context(), given.hex("collector")
    sealed = given.sealed_shares()
    if context.key:
        return vars(paillier_servers.judge_shares(context, secret, given.primes(), sealed))
    return vars(servers.judge_shares(context, secret, sealed))


def run_open(given: Input) -> Json:
    abandoned = [each.round() for each in given.objects("earlier") if each["abandoned"]]
    context = open_round(TaskFile.read(given.hex("file")), given.round(), abandoned)
    return {"held": int(context.contents.held), "words_len": context.words_size}


def run_worker(given: Input) -> Json:
    own = TaskFile.read(given.hex("file")).task
    stored = DeviceKeys.for_worker(given.hex("secret"), own).write()
    DeviceKeys.read(stored).check_offered(TaskFile.read(given.hex("offered")).task)
    return {"keys": stored}


def run_pack(given: Input) -> Json:
    file = TaskFile.read(given.hex("file"))
    # All rounds of the kind train are packed alike.
    context = Context(file.task, file.layout, Round(b"", 0, b"", 0, b"", Brief()), file.key)
    plaintexts = to_plaintexts(context, context.unpack(given.hex("words")))
    size = context.paillier_key.plaintext_size
    return {"plaintexts": [plaintext.to_bytes(size, "little") for plaintext in plaintexts]}


def run_project(given: Input) -> Json:
    vectors = [RING_32.unpack(share) for share in given.hex_list("shares")]
    return {"projections": [RING_32.pack(each) for each in project(given.hex("seed"), vectors)]}


def run_verdict(given: Input) -> Json:
    projections = [RING_32.unpack(each) for each in given.hex_list("projections")]
    count = len(projections[0]) // ROWS
    dealt = verdict.deal(given.hex("dealer"), given.hex_list("seeds"), count)
    reports = verdict.check_reports(given["bound"], projections, dealt)
    return {
        "correction": verdict.RING_128.pack(dealt[-1]),
        "openings": verdict.joined_openings(reports),
        "shares": list(zip(*(report.shares for report in reports), strict=True)),
        "passes": [verdict.xor_all(report.shares) for report in reports],
    }


def run_follow(given: Input) -> Json:
    context = given.aggregator_context()
    follower = Follower(servers.Aggregator(context, given.hex("secret"), given.hex_list("roster")))

    def name_of(number: int) -> bytes:
        """Each check has fresh nonces, and so a name of its own."""
        return primitives.sha256(u64(number))

    def take(number: int, step: Input) -> str:
        try:
            if step["kind"] == "reveal":
                devices = step.hex_list("devices")
                follower.reveal(Reveal(context.round.number, name_of(step["of"]), devices))
            else:
                proposal = Proposal.read(step.hex("proposal"))
                follower.accept(proposal)
                if not step["broken"]:
                    follower.record(proposal, name_of(number))
        except RefusalError as refusal:
            return refusal.name
        return "ok"

    return {"answers": [take(number, step) for number, step in enumerate(given.objects("steps"))]}


def run_slip(given: Input) -> Json:
    found = slip.read_packets(given.hex("line"))
    return {"packets": found, "framed": [slip.frame(packet) for packet in found]}


def run_parts(given: Input) -> Json:
    return {"parts": read_parts(given.hex("body"))}


def run_roster(given: Input) -> Json:
    keys = read_roster(given["text"])
    return {"keys": list(keys.values()), "lines": list(keys)}


def transcript_fields(ring: Ring, transcript: shares.Transcript) -> Json:
    return {
        "correction": ring.pack(transcript.correction),
        "openings": [ring.pack(opening) for opening in transcript.openings],
        "results": [ring.pack(result) for result in transcript.results],
    }


def run_product(given: Input) -> Json:
    shape = given["rows"], given["inner"], given["columns"]
    transcript = shares.product(given.dealer(), given.vectors("x"), given.vectors("y"), *shape)
    return transcript_fields(given.ring(), transcript)


def run_division(given: Input) -> Json:
    transcript = shares.division(given.dealer(), given.vectors("x"), given.u64("divisor"))
    return transcript_fields(given.ring(), transcript)


def run_orders(given: Input) -> Json:
    return {
        "orders": [
            {"start": start, "rounds": count_rounds(order), "values": order.values}
            for start, order in read_orders(given.hex("message"))
        ]
    }


def run_joint(given: Input) -> Json:
    ((_, order),) = read_orders(given.hex("orders"))
    given = Input(given.fields | {"ring": 64})
    y = [] if given["y"] is None else given.vectors("y")
    rounds, results = carry_out(given.dealer(), order, given.vectors("x"), y)
    pack = RING_64.pack
    return {
        "rounds": [
            {"openings": list(map(pack, each.openings)), "correction": pack(each.correction)}
            for each in rounds
        ],
        "results": list(map(pack, results)),
    }


def value_fields(value: Value) -> Json:
    return {
        "dtype": value.dtype,
        "shape": value.shape,
        "frac_bits": value.precision.frac_bits if value.precision else None,
        "holder": vars(value.holder) if value.holder else None,
    }


def run_record(given: Input) -> Json:
    record = Record.read(given.hex("message"))
    return {
        "id": record.id,
        "tags": record.tags,
        "description": record.description,
        "requires_grad": int(record.requires_grad),
        "value": value_fields(record.value),
        "gradient": value_fields(record.gradient) if record.gradient else None,
    }


OPERATIONS: dict[str, Callable[[Input], Json]] = {
    "chacha20": run_chacha20,
    "poly1305": run_poly1305,
    "hkdf": run_hkdf,
    "x25519": run_x25519,
    "ring": run_ring,
    "matmul": run_matmul,
    "mask": run_mask,
    "aes-mask": partial(run_mask, cipher=AES),
    "encode": run_encode,
    "fixed": run_fixed,
    "unfixed": run_unfixed,
    "share": run_share,
    "keys": run_keys,
    "report-keys": run_report_keys,
    "layout": run_layout,
    "task": run_task,
    "task-file": run_task_file,
    "round": run_round,
    "report": run_report,
    "aes-report": partial(run_report, cipher=AES),
    "poll": run_poll,
    "fetch": run_fetch,
    "upload": run_upload,
    "radio-poll": run_radio_poll,
    "radio-fetch": run_radio_fetch,
    "radio-upload": run_radio_upload,
    "request": run_request,
    "patches": run_patches,
    "patch": run_patch,
    "message": run_message,
    "lead": run_lead,
    "release": run_release,
    "collect": run_collect,
    "judge": run_judge,
    "open": run_open,
    "worker": run_worker,
    "pack": run_pack,
    "project": run_project,
    "verdict": run_verdict,
    "follow": run_follow,
    "slip": run_slip,
    "parts": run_parts,
    "roster": run_roster,
    "product": run_product,
    "division": run_division,
    "orders": run_orders,
    "joint": run_joint,
    "record": run_record,
}


def answer(operation: str, fields: Json) -> Json:
    """What the line protocol answers to one case."""
    if operation not in OPERATIONS:
        return {"unsupported": True}
    try:
        return {"output": to_json(OPERATIONS[operation](Input(fields)))}
    except RefusalError as refusal:
        return {"error": refusal.name}
