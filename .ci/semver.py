"""Check with cargo-semver-checks that the Rust API of the release is still there.

That tool does not follow a re-export into another crate. So rustdoc's descriptions of the crates
behind `hushsum` are first joined into one. Usage: semver.py CARGO_SEMVER_CHECKS TARGET_DIR
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

RELEASE = "65047bab6805b7e8fd8ee541027953febb32351e"
ROOT = Path(__file__).resolve().parent.parent
TOOL, TARGET = sys.argv[1], Path(sys.argv[2]).resolve()
WORK = TARGET / "semver"
PARTS = ["hushsum", "hushsum_engine", "hushsum_client", "hushsum_server"]
# Where rustdoc's JSON has the numbers of items.
ID_KEYS = {"id", "parent", "items", "impls", "fields", "variants", "implementations", "tuple"}
# Only rustdoc may see this variable, or cargo would build everything again.
RUSTDOC = """#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Zunstable-options --output-format=json \\
  --document-private-items --document-hidden-items --cap-lints=allow
"""

Json = dict[str, Any]


def describe(checkout: Path, **variables: str) -> dict[str, Json]:
    command = ["cargo", "doc", "--locked", "--workspace", "--no-deps", f"--target-dir={TARGET}"]
    environment = os.environ | variables | {"RUSTDOC": str(WORK / "rustdoc")}
    for file in TARGET.glob("doc/*.json"):
        file.unlink()
    subprocess.run(command, cwd=checkout, env=environment, check=True)
    return {file.stem: json.loads(file.read_text()) for file in TARGET.glob("doc/*.json")}


def join(crates: list[Json]) -> Json:
    """The first of them, as if it held the items of all."""
    numbers: dict[object, int] = {}
    index, paths = {}, {}
    for place, crate in enumerate(crates):

        def number(old: int, place: int = place) -> int:
            # An item has the same path in every crate that knows of it.
            path = crates[place]["paths"].get(str(old))
            key = (path["kind"], *path["path"]) if path else (place, old)
            return numbers.setdefault(key, len(numbers))

        def renumbered(value: object, key: str = "") -> object:
            if isinstance(value, dict):
                return {name: renumbered(inner, name) for name, inner in value.items()}
            if isinstance(value, list):
                return [renumbered(inner, key) for inner in value]
            return number(value) if isinstance(value, int) and key in ID_KEYS else value

        for old, item in crate["index"].items():
            index[number(int(old))] = renumbered(item | {"links": {}})
        for old, path in crate["paths"].items():
            is_ours = path["path"][0] in PARTS
            paths[number(int(old))] = path | {"crate_id": 0} if is_ours else path
    root = numbers["module", PARTS[0]]
    return crates[0] | {"root": root, "index": index, "paths": paths}


def is_compatible(released: Json, current: Json) -> bool:
    files = [WORK / "released.json", WORK / "current.json"]
    for file, description in zip(files, [released, current], strict=True):
        file.write_text(json.dumps(description))
    options = [f"--baseline-rustdoc={files[0]}", f"--current-rustdoc={files[1]}"]
    done = subprocess.run([TOOL, "semver-checks", "--release-type=minor", *options], check=False)
    return done.returncode == 0


def main() -> None:
    shutil.rmtree(WORK / "release", ignore_errors=True)
    (WORK / "release").mkdir(parents=True)
    (WORK / "rustdoc").write_text(RUSTDOC)
    (WORK / "rustdoc").chmod(0o755)
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-xm", "-C", WORK / "release"], input=archive, check=True)

    # Under today's profiles, the release shares the builds of most dependencies.
    manifest, start = WORK / "release/Cargo.toml", "[profile.dev]"
    profiles = (ROOT / "Cargo.toml").read_text().split(start)[1]
    manifest.write_text(manifest.read_text().split(start)[0] + start + profiles)

    # Without a wrapper of their own, cargo would take the release's crates for today's.
    released = describe(WORK / "release", RUSTC_WORKSPACE_WRAPPER="env")
    current = describe(ROOT)
    assert is_compatible(released["hushsum_core"], current["hushsum_core"])
    assert is_compatible(released["hushsum"], join([current[crate] for crate in PARTS]))


if __name__ == "__main__":
    main()
