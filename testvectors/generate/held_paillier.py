"""`pack`, `lead`, `judge` and `collect` under Paillier, in rounds with sections."""

from dataclasses import replace

from reference.operations import Json
from reference.packing import to_plaintexts
from reference.peaks import Tallies
from reference.ring import add
from reference.servers import TALLY

from .collecting import collect_input, sealed
from .deployment import Deployment, trained
from .fleets import plain_sum
from .held_rounds import list_of_count, require_enough_bits
from .judging import judged
from .moduli import KEY, N, P, Q, encrypted, number_bytes
from .packing import pack_input
from .paillier_collecting import plaintexts_input, products_input, words_input
from .paillier_leading import in_one_segment, led
from .sectioned import FOLLOWING, MIXED, MIXED_STATED, STATED, evaluating, reporters
from .suite import Suite
from .workers import ciphertexts_of, paillier, report_of

SHORT = paillier(replace(FOLLOWING, prescales=[17]))
FLAGS = "Format2 Paillier"


def add_cases(suite: Suite) -> None:
    add_packing(suite)
    add_whole_rounds(suite)
    add_tallies(suite)


def number(*words: int, bits: int = 64) -> int:
    return sum(word << (bits * place) for place, word in enumerate(words)) % N


def add_packing(suite: Suite) -> None:
    def packed(comment: str, deployment: Deployment, words: list[int]) -> list[int]:
        output = suite.valid("pack", comment, f"{FLAGS} Section", pack_input(deployment, words))
        return [int.from_bytes(bytes.fromhex(each), "little") for each in output["plaintexts"]]

    tallies = [0, 0, 2**15 + 1, 1, 20]
    plaintexts = packed("copies of the tallies have their own piece", SHORT, [-5, 7, *tallies])
    assert plaintexts == [number(*tallies), number(-5, 7, *tallies, bits=32)]
    weighted = paillier(replace(STATED, ring=16, frac_bits=7, max_weight=5))
    plaintexts = packed(
        "a round that is not held has no copies", weighted, [3, -4, 1] + [0] * 29 + [9]
    )
    assert plaintexts == [number(3, -4, 1, bits=16) + (9 << 512)]

    for comment, deployment, count in (
        ("words of 16 and 64 bits, with stated tallies", MIXED_STATED, 3),
        (
            "30 tallies fill a piece",
            replace(SHORT, tensors=[trained(n) for n in "abcdef"], prescales=None),
            2,
        ),
        (
            "35 tallies take two pieces",
            replace(SHORT, tensors=[trained(n) for n in "abcdefg"], prescales=None),
            3,
        ),
    ):
        plan = paillier(deployment)
        words = add(*(worker.plain_words() for worker in reporters(plan, 3)))
        assert len(packed(comment, plan, words)) == count


def tallies_input(deployment: Deployment, products: list[int], count: int = 3) -> Json:
    data = KEY.public.write(products)
    given = collect_input(
        deployment, [sealed(deployment, 0, list_of_count(count, data), data, TALLY)]
    )
    return given | {"primes": [number_bytes(P), number_bytes(Q)]}


def add_whole_rounds(suite: Suite) -> None:
    workers = in_one_segment(reporters(SHORT, 2))
    reports = [report_of(worker) for worker in workers]
    _, products = led(suite, "a held round", "Format2 Tally", workers, reports, workers)
    assert products == KEY.public.multiply([ciphertexts_of(worker) for worker in workers])

    for comment, plan in (
        ("following sections", MIXED),
        ("an evaluation", evaluating(Deployment(), 15, 18)),
    ):
        deployment, fleet = paillier(plan), reporters(paillier(plan), 2)
        total = add(*(worker.plain_words() for worker in fleet))
        require_enough_bits(deployment, 2, deployment.context.placement.tallies_of(total))
        products = KEY.public.multiply([ciphertexts_of(worker) for worker in fleet])
        judged(suite, comment, "Paillier Tally", tallies_input(deployment, products[:1], 2), None)
        output = suite.valid(
            "collect", comment, f"{FLAGS} Tally", products_input(deployment, products, 2)
        )
        assert output["sum"] == plain_sum(fleet)

    given = words_input(SHORT, [0, 0, *Tallies(1, 1)])
    suite.invalid("collect", "workers that were clipped", f"{FLAGS} Misfit", given, "misfit")
    _, vector = to_plaintexts(SHORT.context, [0, 0, *Tallies(1, 1)])
    given = plaintexts_input(SHORT, [0, vector])
    suite.invalid("collect", "copies that hide a misfit", f"{FLAGS} Misfit", given, "misfit")
    given = plaintexts_input(SHORT, [0])
    suite.invalid("collect", "a share without the copies", f"{FLAGS} Length", given, "bad-share")


def add_tallies(suite: Suite) -> None:
    def holding(*plaintexts: int) -> Json:
        return tallies_input(SHORT, [encrypted(KEY.public, each, "copies") for each in plaintexts])

    judged(
        suite,
        "copies that are too large",
        "Paillier Misfit",
        holding(number(0, 0, 2**16)),
        "too-large",
    )
    judged(
        suite,
        "a copy is reduced to its ring",
        "Paillier Wraparound",
        holding(number(1 - 2**32, 1)),
        "clipped",
    )
    for comment, flags, given, error in (
        ("1 above the piece of the copies", "Wraparound", holding(2**1920), "overflow"),
        ("copies whose product is p", "Ciphertext", tallies_input(SHORT, [P]), "bad-ciphertext"),
        ("the whole share in place of the copies", "Length", holding(0, 0), "bad-share"),
    ):
        suite.invalid("judge", comment, f"{FLAGS} {flags}", given, error)
