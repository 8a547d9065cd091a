"""What every role knows of a round, and the words that it sums: the vector, then the scalars."""

from .ciphers import MaskCipher
from .compact import Compaction, Payload
from .keys import ReportKeys
from .layout import Layout
from .paillier import PublicKey
from .placement import Placement
from .primitives import chacha20
from .refusal import RefusalError
from .ring import Vector
from .round import Round
from .sections import Contents, Section
from .task import Task


class Context:
    def __init__(
        self, task: Task, layout: Layout, round_: Round, key: PublicKey | None = None
    ) -> None:
        self.task, self.layout, self.round = task, layout, round_
        # None in a task of shares, and for a device that masks, which does not read it.
        self.key = key
        self.contents = Contents.of(task, layout, round_)
        self.placement = Placement(self.contents)

    @property
    def paillier_key(self) -> PublicKey:
        if self.key is None:
            raise RefusalError("wrong-scheme")
        return self.key

    @property
    def words_size(self) -> int:
        return self.placement.size

    @property
    def vector_size(self) -> int:
        return self.words_size - 8 * self.placement.scalars

    @property
    def share_size(self) -> int:
        """The bytes of a share, and of a whole report's content before any admission tags."""
        # Under Paillier, the copies of the tallies have ciphertexts of their own.
        copies = self.tallies_size if self.key else 0
        return copies + self.size_in_share(self.words_size)

    @property
    def tallies_size(self) -> int:
        """The bytes of a share of the tallies, which only a held round has."""
        return self.size_in_share(8 * len(self.placement.tallies)) if self.contents.held else 0

    def size_in_share(self, size: int) -> int:
        if self.key is None:
            return size
        return -(-size // self.key.piece_size) * self.key.ciphertext_size

    def compaction_of(self, section: Section) -> Compaction | None:
        """None if its values travel whole. Those of a noisy sum count as trained."""
        return self.task.compaction if section.role == "trained" else None

    @property
    def payload(self) -> Payload | None:
        """None unless the task has compact reports."""
        if self.task.compaction is None:
            return None
        cut = [each for each in self.placement.sections if self.compaction_of(each.section)]
        compact = {at for placed in cut for at in placed.values}
        return Payload(self.task.compaction, self.placement.rings, compact)

    @property
    def sent_size(self) -> int:
        """The bytes of a report's content before any admission tags."""
        return self.payload.size if self.payload else self.share_size

    def pack(self, words: Vector) -> bytes:
        return self.placement.pack(words)

    def unpack(self, data: bytes) -> Vector:
        return self.placement.unpack(data)

    def report_keys(self, pair: bytes, index: int, nonce: bytes, cipher: MaskCipher) -> ReportKeys:
        return ReportKeys(pair, self.task.digest, index, nonce, self.round.digest, cipher)

    def mask(self, keys: ReportKeys) -> Vector:
        vector = keys.cipher.keystream(keys.vector_seed, self.vector_size)
        return self.unpack(vector + chacha20(keys.scalar_seed, self.words_size - len(vector)))
