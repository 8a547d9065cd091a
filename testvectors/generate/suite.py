"""The cases so far, and the checks that each of them must pass."""

import re
from collections import defaultdict

from reference.operations import Json, answer, to_json

# A case has to fit in the memory of a small microcontroller.
MOST_BYTES = 4000
# These are no device's operations, and their planes, projections or ciphertexts alone are larger.
MOST_SERVER_BYTES = {
    "lead": 6000,
    "pack": 6000,
    "joint": 50_000,
    "project": 50_000,
    "verdict": 80_000,
    # Only a long mask makes the counter carry. The boards run no case of AES.
    "aes-mask": 17_000,
}


class Suite:
    """`flags` are given as one string, with spaces between them."""

    def __init__(self) -> None:
        self.cases: dict[str, list[Json]] = defaultdict(list)

    def valid(self, operation: str, comment: str, flags: str, fields: Json) -> Json:
        """Adds a case that must succeed, and returns its output."""
        result = self.add(operation, comment, flags, fields)
        assert "output" in result, f"{operation}: {comment}: {result}"
        output: Json = result["output"]
        return output

    def invalid(self, operation: str, comment: str, flags: str, fields: Json, error: str) -> None:
        result = self.add(operation, comment, flags, fields)
        assert result == {"error": error}, f"{operation}: {comment}: not {error}, but {result}"

    def add(self, operation: str, comment: str, flags: str, fields: Json) -> Json:
        cases, given = self.cases[operation], to_json(fields)
        assert all(case["input"] != given for case in cases), f"{operation}: {comment}: repeated"
        result = answer(operation, given)
        most = MOST_SERVER_BYTES.get(operation, MOST_BYTES)
        assert count_bytes([given, result]) < most, f"{operation}: {comment}: too large"
        name = f"{operation}-{len(cases) + 1:03}"
        cases.append(
            {"id": name, "comment": comment, "flags": flags.split(), "input": given} | result
        )
        return result


def count_bytes(value: object) -> int:
    if isinstance(value, dict):
        return count_bytes(list(value.values()))
    if isinstance(value, list):
        return sum(map(count_bytes, value))
    if isinstance(value, str):
        return len(value) // 2 if re.fullmatch("[0-9a-f]*", value) else len(value.encode())
    return 4
