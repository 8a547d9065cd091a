"""What the proofs share."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import z3

# A term of z3, whose package has no types.
Term = Any

MILLISECONDS = 600_000


@dataclass
class Theorem:
    name: str
    given: list[Term]
    claim: Term

    def prove(self) -> None:
        # From a contradiction, anything would follow.
        if satisfy(self.given) is None:
            raise SystemExit(f"{self.name}: the premises contradict each other")
        if (counterexample := satisfy([*self.given, z3.Not(self.claim)])) is not None:
            raise SystemExit(f"{self.name}: false for {counterexample}")


def satisfy(conditions: list[Term]) -> Term | None:
    solver = z3.Solver()
    solver.set(timeout=MILLISECONDS)
    solver.add(conditions)
    result = solver.check()
    if result == z3.unknown:
        raise SystemExit(f"z3 gave up: {solver.reason_unknown()}")
    return solver.model() if result == z3.sat else None


def cases(operation: str) -> list[dict[str, Any]]:
    path = Path(__file__).parents[1] / "vectors" / f"{operation}.json"
    return list(json.loads(path.read_text())["cases"])


def numbers(text: str, bits: int) -> list[int]:
    data, size = bytes.fromhex(text), bits // 8
    return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]


def expect(agrees: bool, case: dict[str, Any]) -> None:
    if not agrees:
        raise SystemExit(f"{case['id']}: the model differs from the vector")
