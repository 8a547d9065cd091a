"""Between words and Paillier's plaintexts ("Packing").

The words here are in the order of a sum: the vector, and then the scalars.
"""

from collections.abc import Sequence
from itertools import islice

from .context import Context
from .paillier import PublicKey
from .refusal import require
from .ring import RING_64, Ring, Vector


def cut(key: PublicKey, rings: Sequence[Ring]) -> list[list[Ring]]:
    """For each plaintext, the ring of each of its words, from the lowest."""
    pieces: list[list[Ring]] = []
    offset = 0
    for ring in rings:
        if offset % key.piece_size == 0:
            pieces.append([])
        pieces[-1].append(ring)
        offset += ring.size
    return pieces


def join(key: PublicKey, rings: Sequence[Ring], words: Vector) -> list[int]:
    remaining, plaintexts = iter(words), []
    for piece in cut(key, rings):
        number = offset = 0
        for ring, word in zip(piece, islice(remaining, len(piece)), strict=True):
            number += ring.signed(word) << offset
            offset += ring.bits
        plaintexts.append(number % key.n)
    return plaintexts


def split(key: PublicKey, rings: Sequence[Ring], plaintexts: list[int]) -> Vector:
    """The signed words that give these plaintexts."""
    words = []
    for piece, plaintext in zip(cut(key, rings), plaintexts, strict=True):
        number = plaintext - key.n if plaintext > key.n // 2 else plaintext
        for ring in piece:
            words.append(ring.signed(number))
            number = (number - words[-1]) >> ring.bits
        require(number == 0, "overflow")
    return words


def copy_rings(context: Context) -> list[Ring]:
    """Those of the copies of a held round's tallies, and of the zeros that fill their pieces."""
    key = context.paillier_key
    return [RING_64] * (context.tallies_size // key.ciphertext_size * key.piece_size // 8)


def packed_rings(context: Context) -> list[Ring]:
    """The copies or the scalars, and then the vector. No round has both of those."""
    rings, scalars = context.placement.rings, context.placement.scalars
    return copy_rings(context) + [RING_64] * scalars + rings[: len(rings) - scalars]


def to_plaintexts(context: Context, words: Vector) -> list[int]:
    placement = context.placement
    require(len(words) == placement.count, "length")
    copies = placement.tallies_of(words) if context.contents.held else []
    copies += [0] * (len(copy_rings(context)) - len(copies))
    end = len(words) - placement.scalars
    return join(context.paillier_key, packed_rings(context), copies + words[end:] + words[:end])


def to_words(context: Context, plaintexts: list[int]) -> Vector:
    words = split(context.paillier_key, packed_rings(context), plaintexts)
    words, scalars = words[len(copy_rings(context)) :], context.placement.scalars
    return words[scalars:] + words[:scalars]


def to_tallies(context: Context, plaintexts: list[int]) -> Vector:
    copies = split(context.paillier_key, copy_rings(context), plaintexts)
    return copies[: len(context.placement.tallies)]
