"""Arguments as people give them, in the forms that the library takes."""

import json
from collections.abc import Mapping
from typing import Any, SupportsFloat

from hushsum._errors import OptionsError


def whole(weight: SupportsFloat) -> int:
    """A count is often a float or a tensor."""
    number = float(weight)
    if not (number.is_integer() and 0 <= number < 2**32):
        raise OptionsError(
            "a weight is a whole number from 0 to 4294967295; write 0.25, 0.75 as 1, 3"
        )
    return int(number)


def config_text(config: Mapping[str, Any] | None) -> str:
    def plain(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise OptionsError(
                f"option `config`: a {type(value).__name__} cannot be written as JSON"
            )
        return value.tolist()

    if not isinstance(config, Mapping | None):
        raise OptionsError("option `config`: it must be a dict")
    return json.dumps(dict(config), separators=(",", ":"), default=plain) if config else ""


def texts(**options: object) -> list[tuple[str, str]]:
    """Those that are given, as the command line has them."""
    return [(name, str(value)) for name, value in options.items() if value is not None]
