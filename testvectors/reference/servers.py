"""The aggregators, their leader and the collector, over one open round ("At the servers")."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from cryptography.exceptions import InvalidTag

from . import hpke
from .context import Context
from .judging import Judgement, check_sum, judge, without_bare_errors
from .keys import ReportKeys, device_id, pair_key
from .messages import Member, MemberList, Members, SealedShare, Verdicts
from .primitives import TAG_SIZE, public_key, x25519
from .refusal import RefusalError, require
from .report import (
    TAGGED_HEADER_SIZE,
    Header,
    assemble,
    content_of,
    content_size,
    segment_size_fits,
    tagged_header,
)
from .ring import RING_64, Vector, add, negate
from .wire import VERSION, pieces, u8, u32

CHUNK_SIZE = 2**20
# The labels of a share, and of a share of the tallies.
SHARE, TALLY = b"hushsum share", b"hushsum tally"


class Aggregator:
    def __init__(self, context: Context, secret: bytes, roster: Sequence[bytes]) -> None:
        self.context = context
        self.secret = secret
        self.public = public_key(secret)
        self.index = context.task.aggregators.index(self.public)
        self.roster = {device_id(public): public for public in roster}
        self.released: MemberList | None = None
        self.share: Vector | None = None

    def candidate_keys(self, device: bytes, nonce: bytes) -> list[ReportKeys]:
        """No field names a report's cipher, so these are its keys under each that is allowed."""
        public = self.roster[device]
        pair = pair_key(x25519(self.secret, public), public, self.public)
        ciphers = self.context.task.ciphers
        return [self.context.report_keys(pair, self.index, nonce, cipher) for cipher in ciphers]

    def admitting_keys(self, member: Member) -> ReportKeys | None:
        if member.id not in self.roster:
            return None
        candidates = self.candidate_keys(member.id, member.nonce)
        return next((k for k in candidates if k.admission_tag == member.admission_tag), None)

    def admits(self, member: Member) -> bool:
        return self.admitting_keys(member) is not None

    def verdicts(self, members: Members) -> Verdicts:
        return Verdicts([self.admits(member) for member in members.members])

    def accept_list(self, member_list: MemberList, members: Members) -> None:
        require(member_list.round == self.context.round.number, "unknown-round")
        require(self.released in (None, member_list), "other-list")
        self.context.task.check_count(member_list.count)
        require(all(a.id < b.id for a, b in pairwise(members.members)), "bad-list")
        require(members.summary() == member_list, "bad-list")
        require(all(map(self.admits, members.members)), "not-admitted")
        self.released = member_list

    def release(self, member_list: MemberList, members: Members) -> Vector:
        """Minus the sum of this aggregator's masks."""
        self.accept_list(member_list, members)
        # A list does not fix its members' ciphers, so a second sum of masks could differ.
        if self.share is None:
            admitted = filter(None, map(self.admitting_keys, members.members))
            self.share = negate(add(*map(self.context.mask, admitted)))
        return self.share


@dataclass(frozen=True)
class Stored:
    nonce: bytes
    words: bytes
    admission_tags: list[bytes]


class Leader(Aggregator):
    def __init__(self, context: Context, secret: bytes, roster: Sequence[bytes]) -> None:
        super().__init__(context, secret, roster)
        self.stored: dict[bytes, Stored] = {}

    def store(self, report: bytes) -> str:
        """The answer to a report that comes as one body, before any has been admitted."""
        context = self.context
        if len(report) < TAGGED_HEADER_SIZE or report[:1] != VERSION:
            return "begin-again"
        header = Header.read(report)
        if header.task_prefix != context.task.digest[:8]:
            return "unknown-task"
        if header.device not in self.roster:
            return "refused"
        if header.round_number != context.round.number:
            return "late"
        if header.round_prefix != context.round.digest[:8]:
            return "wrong-model"

        for keys in self.candidate_keys(header.device, header.nonce):
            if report.startswith(tagged_header(keys.segment_key, header)):
                break
        else:
            return "begin-again"
        if not segment_size_fits(context, header.segment_size):
            return "refused"
        content = content_of(report)
        if len(content) != content_size(context):
            return "begin-again"
        if report != assemble(keys.segment_key, header, content):
            return "begin-again"

        if header.device in self.stored:
            return "stored"
        if len(self.stored) == context.task.max_devices:
            return "full"
        words, tags = content[: context.sent_size], content[context.sent_size :]
        if context.payload:
            words = context.pack(context.payload.read(words))
        # The leader's own tag does not travel, but keeping one lets it release as the others do,
        # and under the header's cipher.
        all_tags = [keys.admission_tag, *pieces(tags, TAG_SIZE)]
        self.stored[header.device] = Stored(header.nonce, words, all_tags)
        return "stored"

    def members_for(self, aggregator: Aggregator) -> Members:
        members = [
            Member(device, report.nonce, report.admission_tags[aggregator.index])
            for device, report in sorted(self.stored.items())
        ]
        return Members(self.context.round.number, members)

    def drop_rejected(self, verdicts: list[Verdicts]) -> None:
        for position, device in enumerate(sorted(self.stored)):
            if not all(each.admitted[position] for each in verdicts):
                del self.stored[device]

    def freeze(self) -> MemberList:
        self.context.task.check_count(len(self.stored))
        return self.members_for(self).summary()

    def release(self, member_list: MemberList, members: Members) -> Vector:
        reports = [self.context.unpack(report.words) for report in self.stored.values()]
        return add(super().release(member_list, members), *reports)


def share_info(
    context: Context, index: int, member_list: MemberList, label: bytes = SHARE
) -> bytes:
    digests = context.task.digest + context.round.digest
    members = u32(member_list.count) + member_list.digest
    return label + VERSION + digests + u8(index) + members


def seal_share(
    aggregator: Aggregator,
    member_list: MemberList,
    share: bytes,
    ephemeral: bytes,
    label: bytes = SHARE,
) -> SealedShare:
    context, index = aggregator.context, aggregator.index
    info = share_info(context, index, member_list, label)
    encapsulated, cipher = hpke.sender(aggregator.secret, ephemeral, context.task.collector, info)
    sealed = [cipher.seal(chunk) for chunk in pieces(share, CHUNK_SIZE)]
    tags = [chunk[-TAG_SIZE:] for chunk in sealed]
    ciphertext = b"".join(chunk[:-TAG_SIZE] for chunk in sealed)
    return SealedShare(index, member_list, encapsulated, tags, ciphertext)


def open_share(context: Context, collector: bytes, share: SealedShare, label: bytes) -> bytes:
    size = context.tallies_size if label == TALLY else context.share_size
    chunks = pieces(share.ciphertext, CHUNK_SIZE)
    require(len(share.ciphertext) == size, "bad-share")
    require(len(share.tags) == len(chunks), "bad-share")
    info = share_info(context, share.index, share.member_list, label)
    sender = context.task.aggregators[share.index]
    try:
        cipher = hpke.recipient(collector, share.encapsulated, sender, info)
        opened = [cipher.open(chunk + tag) for chunk, tag in zip(chunks, share.tags, strict=True)]
    except (InvalidTag, RefusalError):
        raise RefusalError("bad-share") from None
    return b"".join(opened)


def open_shares(
    context: Context, collector: bytes, shares: list[SealedShare], label: bytes = SHARE
) -> tuple[int, list[bytes]]:
    """The number of devices, and each aggregator's share."""
    indices = sorted(share.index for share in shares)
    require(indices == list(range(len(context.task.aggregators))), "share-set")
    member_list = shares[0].member_list
    require(all(share.member_list == member_list for share in shares), "share-set")
    require(member_list.round == context.round.number, "share-set")
    context.task.check_count(member_list.count)
    return member_list.count, [open_share(context, collector, share, label) for share in shares]


def collect(context: Context, collector: bytes, shares: list[SealedShare]) -> tuple[int, Vector]:
    """The number of devices, and their sum."""
    count, opened = open_shares(context, collector, shares)
    words = without_bare_errors(context, add(*map(context.unpack, opened)))
    check_sum(context, count, words)
    return count, words


def judge_shares(context: Context, collector: bytes, shares: list[SealedShare]) -> Judgement:
    count, opened = open_shares(context, collector, shares, TALLY)
    return judge(context, count, add(*map(RING_64.unpack, opened)))
