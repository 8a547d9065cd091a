"""Checks the files against their schema."""

import json
from collections.abc import Iterable
from pathlib import Path

from jsonschema import Draft202012Validator


def validate(schema_path: Path, texts: Iterable[str]) -> None:
    schema = json.loads(schema_path.read_bytes())
    Draft202012Validator.check_schema(schema)
    for text in texts:
        Draft202012Validator(schema).validate(json.loads(text))
