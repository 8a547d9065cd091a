"""The standard primitives, as functions of bytes."""

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from cryptography.hazmat.primitives.poly1305 import Poly1305

from .refusal import RefusalError

BLOCK_SIZE = 64
TAG_SIZE = 16


def sha256(data: bytes) -> bytes:
    state = hashes.Hash(hashes.SHA256())
    state.update(data)
    return state.finalize()


def hkdf_extract(ikm: bytes, salt: bytes = b"") -> bytes:
    state = HMAC(salt or bytes(32), hashes.SHA256())
    state.update(ikm)
    return state.finalize()


def hkdf_expand(key: bytes, info: bytes, length: int = 32) -> bytes:
    return HKDFExpand(hashes.SHA256(), length, info).derive(key)


def chacha20(key: bytes, length: int, counter: int = 0, nonce: bytes = bytes(12)) -> bytes:
    cipher = Cipher(algorithms.ChaCha20(key, counter.to_bytes(4, "little") + nonce), mode=None)
    return cipher.encryptor().update(bytes(length))


def aes_ctr(key: bytes, length: int) -> bytes:
    """The library counts as the protocol does: the whole block is one big-endian number."""
    return Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor().update(bytes(length))


def poly1305(key: bytes, message: bytes) -> bytes:
    return Poly1305.generate_tag(key, message)


def public_key(secret: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def x25519(secret: bytes, public: bytes) -> bytes:
    own, peer = (
        X25519PrivateKey.from_private_bytes(secret),
        X25519PublicKey.from_public_bytes(public),
    )
    try:
        return own.exchange(peer)
    except ValueError:  # The library itself rejects a result of all zeros.
        raise RefusalError("weak-key") from None


def fnv1a(data: bytes) -> int:
    state = 0x811C9DC5
    for byte in data:
        state = (state ^ byte) * 0x01000193 % 2**32
    return state
