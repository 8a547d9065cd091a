"""What the aggregator and the collector do otherwise under Paillier ("A round")."""

from collections.abc import Sequence

from .context import Context
from .messages import MemberList, SealedShare
from .packing import to_words
from .paillier import PrivateKey
from .ring import RING_64, Vector, subtract
from .servers import Leader, check_sum, open_shares


class PaillierLeader(Leader):
    def ciphertexts(self, device: bytes) -> list[int]:
        report = self.stored[device]
        masked = RING_64.unpack(report.words)
        mask = RING_64.mask(self.keys(device, report.nonce).vector_seed, len(masked))
        return self.context.paillier_key.read(RING_64.pack(subtract(masked, mask)))

    def drop_invalid(self) -> None:
        for device in list(self.stored):
            if not all(map(self.context.paillier_key.is_valid, self.ciphertexts(device))):
                del self.stored[device]

    def release_products(self, member_list: MemberList) -> bytes:
        self.accept_list(member_list, self.members_for(self))
        key = self.context.paillier_key
        return key.write(key.multiply([self.ciphertexts(device) for device in self.stored]))


def collect(
    context: Context, collector: bytes, primes: Sequence[int], shares: list[SealedShare]
) -> tuple[int, Vector]:
    """The number of workers, and their sum."""
    key = PrivateKey.of(context.paillier_key, primes)
    count, (share,) = open_shares(context, collector, shares)
    words = to_words(context, [key.decrypt(product) for product in key.public.read(share)])
    check_sum(context, count, words)
    return count, words
