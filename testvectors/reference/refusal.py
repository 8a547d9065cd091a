"""Refusals, by the names that the specification gives them."""


class RefusalError(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


def require(condition: bool, refusal: str) -> None:
    if not condition:
        raise RefusalError(refusal)
