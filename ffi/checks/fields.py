"""Each operation of the test vectors, as the fields that vectors.c takes and gives."""

import re
import struct
from collections.abc import Callable
from typing import Any

from boards import HEADER

Json = dict[str, Any]
# Text is hexadecimal, and a number is 8 bytes.
Fields = list[str | int]

CODES = {
    name.lower().replace("_", "-"): int(code)
    for name, code in re.findall(r"#define HUSHSUM_(?:ERROR_)?(\w+) (\d+)", HEADER.read_text())
}
SIZES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
SIZES |= {f"{sign}{8 * size}": size for sign in "iu" for size in (1, 2, 4, 8)} | {"bool": 1}
PUSHES = {"f32": 0, "f64": 2, "i8": 4, "i64": 6}


class Inexpressible(Exception):
    """The C API has no way to be given this case."""


def device(case: Json) -> Fields:
    if len(case["keys"]) != 2 * 278:
        raise Inexpressible
    tensors = (struct.pack("<II", t["len"], t["role"] == "buffer") for t in case["tensors"])
    return [case["keys"], case["layout"], b"".join(tensors).hex()]


def encode(case: Json) -> Fields:
    dtype, clip = list(SIZES).index(case["dtype"]), bytes.fromhex(case["clip"])
    how = struct.pack("<Ii4si", dtype, case["prescale"], clip, case["frac_bits"]).hex()
    weight = "" if case["weight"] is None else case["weight"]
    seed = case["rounding_seed"] or ""
    return [case["ring"], SIZES[case["dtype"]], how, weight, seed, case["values"]]


def share(case: Json) -> Fields:
    if case["ring"] != 64:
        raise Inexpressible
    return [case["secret"], "".join(case["seeds"])]


def joint(case: Json) -> Fields:
    xs = case["x"]
    if "divisor" in case:
        shape, ys = (len(xs[0]) // 16, 0, 1), [""] * len(xs)
        counts = shape[0], 0
    else:
        rows, inner, columns = shape = case["rows"], case["inner"], case["columns"]
        ys, counts = case["y"], (rows * (inner or columns), (inner or rows) * columns)
    # The shape alone says how long a share is.
    lengths = [(len(x) // 16, len(y) // 16) for x, y in zip(xs, ys, strict=False)]
    if case["ring"] != 64 or lengths != [counts] * len(case["seeds"]):
        raise Inexpressible
    shares = [share for pair in zip(xs, ys, strict=False) for share in pair]
    start = "".join(case["seeds"]), case.get("divisor", ""), case["operation"]
    return [*start, *shape, sum(counts), *shares]


def pieces(pushes: list[Json]) -> Fields:
    fields: Fields = [len(pushes)]
    for push in pushes:
        values, base = push["values"], push["base"]
        if base is not None and len(base) != len(values):
            raise Inexpressible
        kind = PUSHES[push["dtype"]] + (base is not None)
        fields += [kind, values, base or "", push["scale"] or 0, push["zero_point"] or 0]
    return fields


def report(case: Json) -> Fields:
    options = "task", "round", "model", "weight", "segment_size", "clock", "nonce"
    fields = [*device(case), *(case[name] for name in options)]
    fields += pieces(case["measures"]) + pieces(case["pushes"])
    fields.append(len(case["metrics"]))
    for metric in case["metrics"]:
        fields += [metric["name"].encode().hex() + "00", metric["value"]]
    return fields


def upload(case: Json) -> Fields:
    (segment_size,) = struct.unpack_from("<I", bytes.fromhex(case["report"]), 53)
    return [*device(case), "00" * 16, case["report"], segment_size + 29, case["answer"]]


def news(_: Json, output: Json) -> Fields:
    if output["news"] is None:
        return [output["request"], CODES[output["reply"]]]
    news, no_round = output["news"], {"digest": "00" * 32, "reply": "no-round"}
    open_round = news["round"] or no_round
    fields = [output["request"], CODES["ok"], news["task"], open_round["digest"]]
    fields += [news["task_len"], news["clock"], news["poll_after"]]
    fields.append(CODES[{None: "ok", "late": "notice"}.get(reply := open_round["reply"], reply)])
    return fields + [
        open_round.get(name, 0) for name in ("number", "len", "model_len", "seconds_left")
    ]


def chunk(case: Json, output: Json) -> Fields:
    found = output["bytes"] or ""
    status = output["reply"] or ("ok" if len(found) == 2 * case["len"] else "busy")
    return [output["request"], CODES[status], found.ljust(2 * case["len"], "0")]


def frames(_: Json, output: Json) -> Fields:
    status = "ok" if output["reply"] in ("stored", "counted") else output["reply"] or "busy"
    return [output["begin"], CODES[status], *output["frames"]]


def on_radio(case: Json) -> Fields:
    radio = struct.pack("<HBB", case["packet_size"], case.get("burst", 1), case.get("latest", 0))
    return [*device(case), radio.hex(), case.get("nonce", "00" * 16)]


def answers(case: Json) -> Fields:
    given = case.get("answers", [case.get("answer")])
    return [len(given), *given]


def radio_news(case: Json, output: Json) -> Fields:
    return news(case, output | {"reply": output["reply"] or "busy"})


def chunks(case: Json, output: Json) -> Fields:
    status = output["reply"] or ("busy" if output["again"] else "ok")
    return [output["request"], CODES[status], output["bytes"], output["again"] or ""]


def transcript(_: Json, output: Json) -> Fields:
    return [output["correction"], *output["openings"], *output["results"]]


def pick(*names: str) -> Callable[[Json, Json], Fields]:
    return lambda _, output: [output[name] for name in names]


# In the order of vectors.c: what goes in, and what must come out.
OPERATIONS: dict[str, tuple[Callable[[Json], Fields], Callable[[Json, Json], Fields]]] = {
    "ring": (
        lambda c: [c["ring"], c["a"], c["b"]],
        pick("sum", "difference", "product", "negation"),
    ),
    "mask": (lambda c: [c["ring"], "".join(c["seeds"]), c["vector"]], pick("vector")),
    "encode": (encode, pick("words", "clipped")),
    "fixed": (
        lambda c: [SIZES[c["dtype"]], c["frac_bits"], c["bound"], c["values"]],
        pick("words"),
    ),
    "unfixed": (lambda c: [SIZES[c["dtype"]], c["frac_bits"], c["words"]], pick("values")),
    "share": (share, lambda _, output: list(output["shares"])),
    "product": (joint, transcript),
    "division": (joint, transcript),
    "keys": (lambda c: [c["secret"], "".join(c["aggregators"])], pick("public", "keys")),
    "task": (lambda c: [*device(c), c["task"]], pick("update", "max_weight")),
    "round": (lambda c: [c["round"]], pick("number", "model", "settings")),
    "report": (report, pick("report", "clipped")),
    "poll": (lambda c: [*device(c), c["nonce"], c["answer"]], news),
    "fetch": (
        lambda c: [*device(c), c["nonce"], c["digest"], c["offset"], c["len"], c["answer"]],
        chunk,
    ),
    "upload": (upload, frames),
    "radio-poll": (lambda c: [*on_radio(c), *answers(c)], radio_news),
    "radio-fetch": (
        lambda c: [*on_radio(c), c["digest"], c["offset"], c["len"], *answers(c)],
        chunks,
    ),
    "radio-upload": (
        lambda c: [*on_radio(c), c["report"], *answers(c)],
        lambda case, output: frames(case, output | {"begin": output["open"]}),
    ),
    "patches": (
        lambda c: [c["round"], c["held"]],
        lambda _, output: [output["digest"] or "00" * 32, output["len"] or 0],
    ),
    "patch": (lambda c: [c["model"], c["patch"]], pick("model")),
}
