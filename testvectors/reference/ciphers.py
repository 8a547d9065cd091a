"""What differs between a report's two ciphers ("The AES mask")."""

from collections.abc import Callable
from dataclasses import dataclass

from .primitives import aes_ctr, chacha20


@dataclass(frozen=True)
class MaskCipher:
    # It follows the round's digest in the `info` of a report key.
    info_suffix: bytes
    # Of a seed, and a length in bytes.
    keystream: Callable[[bytes, int], bytes]


CHACHA = MaskCipher(b"", chacha20)
AES = MaskCipher(b"\x01", aes_ctr)
