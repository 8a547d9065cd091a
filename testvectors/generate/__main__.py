"""Writes vectors/OPERATION.json for every operation."""

import json
from pathlib import Path

from reference.operations import OPERATIONS, Json

from . import (
    aes,
    arithmetic,
    briefs,
    collecting,
    compact_reports,
    compact_sums,
    compact_tasks,
    doubled,
    encoding,
    following,
    held_paillier,
    held_rounds,
    hidden_words,
    joint,
    judging,
    keys,
    layouts,
    leading,
    messages,
    opening,
    orders,
    packets,
    packing,
    paillier_collecting,
    paillier_leading,
    paillier_tasks,
    parts,
    patches,
    primitives,
    projections,
    radio_fetches,
    radio_pieces,
    radio_requests,
    records,
    releasing,
    reports,
    rosters,
    safeguards,
    scaling,
    section_reports,
    series,
    shares,
    slip,
    tasks,
    verdicts,
    wide_joint,
    wide_orders,
)
from .schema import validate
from .suite import Suite

ROOT = Path(__file__).resolve().parent.parent
TOPICS = (
    primitives,
    arithmetic,
    encoding,
    keys,
    layouts,
    tasks,
    safeguards,
    reports,
    scaling,
    packets,
    messages,
    leading,
    releasing,
    collecting,
    paillier_tasks,
    packing,
    paillier_leading,
    paillier_collecting,
    projections,
    verdicts,
    following,
    slip,
    parts,
    rosters,
    shares,
    orders,
    joint,
    records,
    wide_orders,
    wide_joint,
    hidden_words,
    series,
    doubled,
    # Format 2 comes last, since a case's id is its place in its file.
    briefs,
    section_reports,
    opening,
    held_rounds,
    judging,
    held_paillier,
    aes,
    compact_tasks,
    compact_reports,
    compact_sums,
    patches,
    radio_pieces,
    radio_fetches,
    radio_requests,
)


def render(operation: str, cases: list[Json]) -> str:
    heading = {"operation": operation}
    if operation in primitives.SOURCES:
        heading["source"] = primitives.SOURCES[operation]
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    return f'{json.dumps(heading)[:-1]}, "cases": [\n{lines}\n]}}\n'


def main() -> None:
    if not __debug__:
        raise SystemExit("The generator's checks are assertions, so it does not run under -O.")
    suite = Suite()
    for topic in TOPICS:
        topic.add_cases(suite)
    assert suite.cases.keys() == OPERATIONS.keys()
    refused = ["error" in case for cases in suite.cases.values() for case in cases]
    assert 2 * sum(refused) > len(refused), "over half of the cases must be invalid"

    files = {f"{name}.json": render(name, cases) for name, cases in suite.cases.items()}
    validate(ROOT / "schema.json", files.values())

    folder = ROOT / "vectors"
    folder.mkdir(exist_ok=True)
    for path in folder.glob("*.json"):
        if path.name not in files:
            path.unlink()
    for name, text in files.items():
        # A file that keeps its date makes cargo rebuild nothing.
        if not (folder / name).exists() or (folder / name).read_bytes() != text.encode():
            (folder / name).write_bytes(text.encode())

    for operation in OPERATIONS:
        invalid = sum("error" in case for case in suite.cases[operation])
        print(f"{operation:12} {len(suite.cases[operation]) - invalid:3} valid {invalid:3} invalid")


main()
