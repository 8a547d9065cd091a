"""Secret tensors. Their operations are only written down, until `reveal` runs them on shares."""

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from hushsum import _native
from hushsum._arrays import Array, Raw, to_numpy, to_raw
from hushsum._errors import InputError, OptionsError

if TYPE_CHECKING:
    from hushsum._sessions import Session

Step: TypeAlias = tuple[str, list[int], Sequence[int], Raw | None]
Axes: TypeAlias = int | Iterable[int] | None


class Secret:
    """A tensor that no party sees, from `hushsum.secret` or `Session.secret`.

    `+`, `-`, `*` and `@` take another secret, or a public array or number, by NumPy's rules. `/`
    takes a public one. Nothing is computed or checked until `reveal`.
    """

    # NumPy and PyTorch then leave `array * secret` to this class.
    __array_ufunc__ = None

    _operation: str
    _is_whole: bool
    _session: "Session | None"

    def __init__(
        self,
        operation: str,
        operands: Sequence["Secret"] = (),
        numbers: Sequence[int] = (),
        *,
        value: Array | None = None,
        is_whole: bool = True,
        session: "Session | None" = None,
    ) -> None:
        sessions = {it._session for it in operands if it._operation != "public"} or {session}
        if len(sessions) > 1:
            raise InputError("these secrets belong to different sessions")
        self._operation, self._operands, self._numbers = operation, operands, numbers
        self._value, self._session = value, sessions.pop()
        self._is_whole = is_whole and all(operand._is_whole for operand in operands)

    def reveal(self, to: int | None = None, *, bound: float | None = None) -> Any:
        """Run the computation, and return its result as a NumPy array of float64, or of int64.

        The result is within 0.1% of its largest value, or else there is an `InputError`.

        Args:
            to: In a session, the only party that gets it; the others get None. By default all do.
            bound: How large any value on the way may be; by default 1e6. Values down to about 1e-11
                of it keep their precision.
        """
        steps = self._steps()
        if self._session is not None:
            result = self._session._session.reveal(steps, to, bound)
        elif to is None:
            owners = [numbers[0] for operation, _, numbers, _ in steps if operation == "secret"]
            result = _native.reveal(steps, max(1, *owners) + 1, bound)
        else:
            raise OptionsError("option `to` is for a session between processes")
        if result is None:
            return None
        array = to_numpy(result.raw("arr_0"))
        return array.round().astype(np.int64) if self._is_whole else array

    @property
    def shape(self) -> tuple[int, ...]:
        """Its dimensions, which are public."""
        return tuple(_native.shape_of(self._steps()))

    @property
    def T(self) -> "Secret":
        """With its axes in reverse."""
        return Secret("permute", [self], self._axes(None)[::-1])

    def reshape(self, *shape: Any) -> "Secret":
        """The same values in another shape, in which one size may be -1."""
        return Secret("reshape", [self], np.empty(self.shape, np.dtype([])).reshape(*shape).shape)

    def relu(self) -> "Secret":
        """Each value, or 0 if it is negative."""
        return Secret("relu", [self])

    def sum(self, axis: Axes = None) -> "Secret":
        """The sum over these axes; by default over all."""
        return Secret("sum", [self], self._axes(axis))

    def mean(self, axis: Axes = None) -> "Secret":
        """The mean over these axes; by default over all."""
        return Secret("mean", [self], self._axes(axis), is_whole=False)

    def __add__(self, other: object) -> "Secret":
        return Secret("add", [self, _operand(other)])

    def __sub__(self, other: object) -> "Secret":
        return Secret("subtract", [self, _operand(other)])

    def __mul__(self, other: object) -> "Secret":
        return Secret("multiply", [self, _operand(other)])

    def __matmul__(self, other: object) -> "Secret":
        return Secret("matmul", [self, _operand(other)])

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: object) -> "Secret":
        return _operand(other) - self

    def __rmatmul__(self, other: object) -> "Secret":
        return _operand(other) @ self

    def __neg__(self) -> "Secret":
        return 0 - self

    def __truediv__(self, other: object) -> "Secret":
        if isinstance(other, Secret) or not np.all(divisor := snapshot(other)):
            raise InputError("a secret can only be divided by public values that are not 0")
        return self * (1 / divisor.astype(np.float64))

    def __array_function__(self, *_: object) -> Any:
        """NumPy's functions would take it for one object, and compute something else."""
        return NotImplemented

    def __eq__(self, other: object) -> bool:
        raise TypeError("secrets cannot be compared; reveal their difference")

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a secret has no truth value; reveal it first")

    def __repr__(self) -> str:
        return "<Secret>"

    def _axes(self, axis: Axes) -> list[int]:
        rank = len(self.shape)
        axes = range(rank) if axis is None else axis if isinstance(axis, Iterable) else [axis]
        return [it + rank if -rank <= it < 0 else it for it in map(operator.index, axes)]

    def _steps(self) -> list[Step]:
        """Each once, and after its operands."""
        places: dict[Secret, int] = {}
        steps: list[Step] = []
        pending = [self]
        while pending:
            last = pending[-1]
            if waiting := [operand for operand in last._operands if operand not in places]:
                pending.extend(reversed(waiting))
            elif pending.pop() not in places:
                places[last] = len(steps)
                raw = None if last._value is None else to_raw(last._value)
                steps.append(
                    (last._operation, [places[it] for it in last._operands], last._numbers, raw)
                )
        return steps


def snapshot(value: object) -> Array:
    """A copy, since the caller's may change before it is used."""
    dtype, shape, data = to_raw(value)
    if (
        dtype != "bfloat16"
        and np.dtype("O" if dtype.startswith(("str", "bytes", "void")) else dtype).kind
        not in "biuf"
    ):
        raise InputError(f"a {type(value).__name__} of {dtype} is no array of real numbers")
    return to_numpy((dtype, shape, bytes(data)))


def is_whole(array: Array) -> bool:
    return array.dtype.kind != "f"


def _operand(other: object) -> Secret:
    if isinstance(other, Secret):
        return other
    value = snapshot(other)
    return Secret("public", value=value, is_whole=is_whole(value))


def secret(value: object, owner: int = 0) -> Secret:
    """Make a secret of an array that party `owner` has, from 0 to 3.

    All parties and their dealer run in this process. For parties elsewhere, see `Session`.
    """
    if owner not in range(4):
        raise OptionsError("option `owner`: the parties are 0 to 3")
    array = snapshot(value)
    return Secret("secret", numbers=[owner, *array.shape], value=array, is_whole=is_whole(array))
