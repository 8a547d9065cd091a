"""RFC 9180 in auth mode: DHKEM(X25519, HKDF-SHA256), HKDF-SHA256 and ChaCha20-Poly1305."""

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from .primitives import hkdf_expand, hkdf_extract, public_key, x25519

MODE_AUTH = b"\x02"
KEM_SUITE = b"KEM" + bytes.fromhex("0020")
HPKE_SUITE = b"HPKE" + bytes.fromhex("0020 0001 0003")


def labeled_extract(suite: bytes, salt: bytes, label: bytes, ikm: bytes) -> bytes:
    return hkdf_extract(b"HPKE-v1" + suite + label + ikm, salt)


def labeled_expand(suite: bytes, key: bytes, label: bytes, info: bytes, length: int) -> bytes:
    return hkdf_expand(key, length.to_bytes(2, "big") + b"HPKE-v1" + suite + label + info, length)


class Cipher:
    """One context: the KEM's ExtractAndExpand (section 4.1) and the key schedule (section 5.1)."""

    def __init__(self, dh: bytes, kem_context: bytes, info: bytes) -> None:
        eae_prk = labeled_extract(KEM_SUITE, b"", b"eae_prk", dh)
        shared_secret = labeled_expand(KEM_SUITE, eae_prk, b"shared_secret", kem_context, 32)

        psk_id_hash = labeled_extract(HPKE_SUITE, b"", b"psk_id_hash", b"")
        info_hash = labeled_extract(HPKE_SUITE, b"", b"info_hash", info)
        schedule = MODE_AUTH + psk_id_hash + info_hash
        secret = labeled_extract(HPKE_SUITE, shared_secret, b"secret", b"")
        self.aead = ChaCha20Poly1305(labeled_expand(HPKE_SUITE, secret, b"key", schedule, 32))
        self.base_nonce = labeled_expand(HPKE_SUITE, secret, b"base_nonce", schedule, 12)
        self.sequence = 0

    def next_nonce(self) -> bytes:
        nonce = int.from_bytes(self.base_nonce, "big") ^ self.sequence
        self.sequence += 1
        return nonce.to_bytes(12, "big")

    def seal(self, plaintext: bytes) -> bytes:
        return self.aead.encrypt(self.next_nonce(), plaintext, b"")

    def open(self, ciphertext: bytes) -> bytes:
        return self.aead.decrypt(self.next_nonce(), ciphertext, b"")


def sender(secret: bytes, ephemeral: bytes, recipient: bytes, info: bytes) -> tuple[bytes, Cipher]:
    """The encapsulated key, and the cipher that seals."""
    encapsulated = public_key(ephemeral)
    dh = x25519(ephemeral, recipient) + x25519(secret, recipient)
    return encapsulated, Cipher(dh, encapsulated + recipient + public_key(secret), info)


def recipient(secret: bytes, encapsulated: bytes, sender: bytes, info: bytes) -> Cipher:
    dh = x25519(secret, encapsulated) + x25519(secret, sender)
    return Cipher(dh, encapsulated + public_key(secret) + sender, info)
