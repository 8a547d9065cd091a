"""Arbitrary data that depends on nothing but its label."""

from hashlib import shake_128


def draw(label: str, size: int = 32) -> bytes:
    return shake_128(label.encode()).digest(size)


def draw_integers(label: str, count: int, low: int, high: int) -> list[int]:
    """Integers from `low` to `high`, both included."""
    numbers = [int.from_bytes(draw(f"{label} {index}", 16), "little") for index in range(count)]
    return [low + number % (high - low + 1) for number in numbers]


def draw_floats(label: str, count: int, largest: float) -> list[float]:
    return [largest * (step / 2**53) for step in draw_integers(label, count, -(2**53), 2**53)]


def draw_seeds(label: str, count: int) -> list[bytes]:
    return [draw(f"{label} seed {index}") for index in range(count)]
