"""Ids, pair keys, and what is derived from them ("Keys")."""

from dataclasses import dataclass

from .ciphers import CHACHA, MaskCipher
from .primitives import fnv1a, hkdf_expand, hkdf_extract, public_key, sha256, x25519
from .refusal import require
from .task import Task
from .wire import VERSION, message, message_reader, u8, u32

STORED_SIZE = 278
SLOTS = 4


def device_id(public: bytes) -> bytes:
    return sha256(public)[:16]


def pair_key(shared: bytes, device: bytes, aggregator: bytes) -> bytes:
    return hkdf_expand(hkdf_extract(shared), b"hushsum pair key" + VERSION + device + aggregator)


@dataclass(frozen=True)
class DeviceKeys:
    id: bytes
    aggregators: list[bytes]
    pairs: list[bytes]
    # The digest of a worker's one task. A device that masks has none.
    task: bytes = b""

    @staticmethod
    def derive(secret: bytes, aggregators: list[bytes]) -> "DeviceKeys":
        require(2 <= len(aggregators) <= SLOTS, "parties")
        return DeviceKeys.agree(secret, aggregators)

    @staticmethod
    def for_worker(secret: bytes, task: Task) -> "DeviceKeys":
        require(task.scheme == "paillier", "wrong-scheme")
        return DeviceKeys.agree(secret, task.aggregators, task.digest)

    @staticmethod
    def agree(secret: bytes, aggregators: list[bytes], task: bytes = b"") -> "DeviceKeys":
        public = public_key(secret)
        pairs = [pair_key(x25519(secret, key), public, key) for key in aggregators]
        return DeviceKeys(device_id(public), aggregators, pairs, task)

    @staticmethod
    def read(stored: bytes) -> "DeviceKeys":
        body, checksum = stored[:-4], stored[-4:]
        require(len(stored) == STORED_SIZE and body[:1] == VERSION, "keys")
        require(checksum == u32(fnv1a(body)), "keys")
        with message_reader(body) as reader:
            count, own_id = reader.unsigned(8), reader.take(16)
            slots = [(reader.take(32), reader.take(32)) for _ in range(SLOTS)]
        require(1 <= count <= SLOTS, "keys")
        used, task = slots[:count], slots[1][0] if count == 1 else b""
        return DeviceKeys(own_id, [key for key, _ in used], [pair for _, pair in used], task)

    def write(self) -> bytes:
        slots = b"".join(key + pair for key, pair in zip(self.aggregators, self.pairs, strict=True))
        body = message(u8(len(self.pairs)), self.id, (slots + self.task).ljust(SLOTS * 64, b"\0"))
        return body + u32(fnv1a(body))

    def check_masking(self, task: Task) -> None:
        require(task.scheme == "shares", "wrong-aggregators")
        require(task.aggregators == self.aggregators, "wrong-aggregators")

    def check_offered(self, task: Task) -> None:
        """What a worker checks instead."""
        require(task.digest == self.task, "wrong-task")


@dataclass(frozen=True)
class ReportKeys:
    """The keys that a device shares with one aggregator for one report."""

    pair: bytes
    task: bytes
    index: int
    nonce: bytes
    round: bytes
    cipher: MaskCipher = CHACHA

    def derive(self, label: bytes) -> bytes:
        info = label + VERSION + self.task + u8(self.index) + self.nonce + self.round
        return hkdf_expand(self.pair, info + self.cipher.info_suffix)

    @property
    def vector_seed(self) -> bytes:
        return self.derive(b"hushsum vec mask")

    @property
    def scalar_seed(self) -> bytes:
        return self.derive(b"hushsum sca mask")

    @property
    def segment_key(self) -> bytes:
        return self.derive(b"hushsum segments")

    @property
    def admission_tag(self) -> bytes:
        return self.derive(b"hushsum admit me")[:16]


def rounding_seed(pairs: list[bytes], task: bytes, nonce: bytes, round_digest: bytes) -> bytes:
    """It is the same under both ciphers."""
    all_pairs = hkdf_extract(b"".join(pairs))
    return ReportKeys(all_pairs, task, 0, nonce, round_digest).derive(b"hushsum rounding")
