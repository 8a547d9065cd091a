"""`ring`, `matmul` and `mask`."""

from reference.ring import RING_64, Ring, add, multiply

from .draws import draw, draw_seeds
from .edges import RINGS
from .primitives import CHACHA20
from .suite import Suite


def add_cases(suite: Suite) -> None:
    for bits in RINGS:
        add_ring(suite, Ring(bits))
        add_masks(suite, Ring(bits))
    add_matmuls(suite)

    fields = {"ring": 32, "seeds": [bytes(32)], "vector": bytes(128)}
    output = suite.valid("mask", "the mask of a seed of zeros", "Published", fields)
    assert output["vector"] == CHACHA20[1][-1] + CHACHA20[2][-1]
    suite.valid("mask", "no words", "Empty", fields | {"vector": b""})


def add_ring(suite: Suite, ring: Ring) -> None:
    edges = [0, 1, -1, ring.largest, ring.largest + 1, 2 ** (ring.bits // 2) - 1]
    a = [x for x in edges for _ in edges] + ring.mask(draw("a"), 3)
    b = [y for _ in edges for y in edges] + ring.mask(draw("b"), 3)
    fields = {"ring": ring.bits, "a": ring.pack(a), "b": ring.pack(b)}
    output = suite.valid("ring", f"all pairs of edges in {ring.bits} bits", "Wraparound", fields)
    words = {name: ring.unpack(bytes.fromhex(text)) for name, text in output.items()}
    assert ring.pack(add(words["sum"], words["negation"])) == ring.pack(b)
    assert ring.pack(add(words["difference"], b)) == ring.pack(a)


def add_masks(suite: Suite, ring: Ring) -> None:
    per_block = 512 // ring.bits
    for seeds, count in ((1, per_block - 1), (2, per_block), (4, 4 * per_block + 1)):
        fields = {
            "ring": ring.bits,
            "seeds": draw_seeds(f"mask {count}", seeds),
            "vector": ring.pack([-1] * count),
        }
        suite.valid("mask", f"{count} words of {ring.bits} bits", "BlockEdge Wraparound", fields)


def add_matmuls(suite: Suite) -> None:
    for rows, inner, columns in ((1, 1, 1), (1, 17, 1), (5, 1, 3), (5, 9, 7)):
        a, b = RING_64.mask(draw("a"), rows * inner), RING_64.mask(draw("b"), inner * columns)
        shape = {"rows": rows, "inner": inner, "columns": columns}
        fields = {**shape, "a": RING_64.pack(a), "b": RING_64.pack(b)}
        output = suite.valid("matmul", f"{rows} x {inner} x {columns}", "Wraparound", fields)
        # All entries add up to the product of a's column sums and b's row sums.
        column_sums = [sum(a[k::inner]) for k in range(inner)]
        row_sums = [sum(b[k * columns : (k + 1) * columns]) for k in range(inner)]
        total = sum(RING_64.unpack(bytes.fromhex(output["product"])))
        assert (total - sum(multiply(column_sums, row_sums))) % 2**64 == 0

    for a_words, b_words in ((5, 12), (7, 12), (6, 11), (6, 13)):
        operands = {"a": draw("a", 8 * a_words), "b": draw("b", 8 * b_words)}
        comment = f"{a_words} and {b_words} words for 2 x 3 x 4"
        fields = {"rows": 2, "inner": 3, "columns": 4, **operands}
        suite.invalid("matmul", comment, "Length", fields, "length")
