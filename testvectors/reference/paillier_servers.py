"""What the aggregator and the collector do otherwise under Paillier ("A round")."""

from collections.abc import Sequence

from .context import Context
from .judging import Judgement, check_sum, judge
from .messages import MemberList, SealedShare
from .packing import to_tallies, to_words
from .paillier import PrivateKey
from .ring import RING_64, Vector, subtract
from .servers import SHARE, TALLY, Leader, open_shares


class PaillierLeader(Leader):
    def ciphertexts(self, device: bytes) -> list[int]:
        report = self.stored[device]
        masked = RING_64.unpack(report.words)
        (keys,) = self.candidate_keys(device, report.nonce)
        mask = RING_64.mask(keys.vector_seed, len(masked))
        return self.context.paillier_key.read(RING_64.pack(subtract(masked, mask)))

    def drop_invalid(self) -> None:
        for device in list(self.stored):
            if not all(map(self.context.paillier_key.is_valid, self.ciphertexts(device))):
                del self.stored[device]

    def release_products(self, member_list: MemberList) -> bytes:
        self.accept_list(member_list, self.members_for(self))
        key = self.context.paillier_key
        return key.write(key.multiply([self.ciphertexts(device) for device in self.stored]))


def decrypt_share(
    context: Context,
    collector: bytes,
    primes: Sequence[int],
    shares: list[SealedShare],
    label: bytes,
) -> tuple[int, list[int]]:
    """The number of workers, and the plaintexts."""
    key = PrivateKey.of(context.paillier_key, primes)
    count, (share,) = open_shares(context, collector, shares, label)
    return count, [key.decrypt(product) for product in key.public.read(share)]


def collect(
    context: Context, collector: bytes, primes: Sequence[int], shares: list[SealedShare]
) -> tuple[int, Vector]:
    """The number of workers, and their sum."""
    count, plaintexts = decrypt_share(context, collector, primes, shares, SHARE)
    words = to_words(context, plaintexts)
    check_sum(context, count, words)
    return count, words


def judge_shares(
    context: Context, collector: bytes, primes: Sequence[int], shares: list[SealedShare]
) -> Judgement:
    count, plaintexts = decrypt_share(context, collector, primes, shares, TALLY)
    return judge(context, count, to_tallies(context, plaintexts))
