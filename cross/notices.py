"""Writes the licences and the CycloneDX bill of materials of all that one target's binary is built from.

Usage: notices.py TARGET LICENCES_FILE SBOM_FILE
"""

import json
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

Crate = dict[str, Any]
LICENCE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def purl(name: str, version: str) -> str:
    return f"pkg:cargo/{name}@{version.replace('+', '%2B')}"


def dependencies(target: str) -> dict[str, set[str]]:
    """What each crate uses, ours first. Unlike `cargo metadata`, `cargo tree` omits features that are off."""
    tree = output("cargo", "tree", "--locked", "--target", target, "--edges", "normal", "--prefix", "depth")
    uses: dict[str, set[str]] = {}
    above: list[str] = []
    for depth, name, version in re.findall(r"^(\d+)(\S+) v(\S+)", tree, re.MULTILINE):
        crate = purl(name, version)
        above[int(depth) :] = [crate]
        uses.setdefault(crate, set())
        if len(above) > 1:
            uses[above[-2]].add(crate)
    return uses


def expression(crate: Crate) -> str:
    """Older crates write `MIT/Apache-2.0` for a choice."""
    return re.sub(r"\s*/\s*", " OR ", crate["license"])


def licences(crates: list[Crate]) -> str:
    users: dict[str, list[str]] = defaultdict(list)
    lines = [
        "tagbridge is built from the Rust standard library (MIT OR Apache-2.0) and from these crates, unchanged.",
        "The licence files that they carry follow the list. For a crate with none, see https://spdx.org/licenses/.",
        "",
    ]
    for crate in crates:
        name, version = crate["name"], crate["version"]
        authors = "".join(f"\n    by {author}" for author in crate["authors"])
        lines.append(f"{name} {version}: {expression(crate)}{authors}")
        lines.append(f"    source: https://crates.io/crates/{name}/{version}")
        # At any depth, since some crates carry a C library or a font under a licence of its own.
        for file in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if LICENCE_NAME.match(file.name) and file.suffix != ".rs" and file.is_file():
                users[file.read_text(errors="replace").strip()].append(f"{name} {version}")
    for text, names in users.items():
        lines += ["", "=" * 79, *dict.fromkeys(names), "-" * 79, text]
    return "\n".join(lines) + "\n"


def bill(crates: dict[str, Crate], uses: dict[str, set[str]], target: str) -> dict[str, Any]:
    locked = tomllib.loads(Path("Cargo.lock").read_text())["package"]
    checksums = {purl(entry["name"], entry["version"]): entry.get("checksum") for entry in locked}

    def component(key: str, kind: str) -> dict[str, Any]:
        crate = crates[key]
        return {
            "type": kind,
            "bom-ref": key,
            "purl": key,
            "name": crate["name"],
            "version": crate["version"],
            "licenses": [{"expression": expression(crate)}],
            "hashes": [{"alg": "SHA-256", "content": checksums[key]}] if checksums[key] else [],
        }

    ours, *others = uses
    properties = {"target": target, "compiler": output("rustc", "-V"), "commit": output("git", "rev-parse", "HEAD")}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "component": component(ours, "application"),
            "properties": [{"name": name, "value": value.strip()} for name, value in properties.items()],
        },
        "components": [component(key, "library") for key in sorted(others)],
        "dependencies": [{"ref": key, "dependsOn": sorted(used)} for key, used in sorted(uses.items())],
    }


def main(target: str, licences_file: str, sbom_file: str) -> None:
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target))
    crates = {purl(crate["name"], crate["version"]): crate for crate in metadata["packages"]}
    uses = dependencies(target)
    Path(licences_file).write_text(licences([crates[key] for key in sorted(list(uses)[1:])]))
    Path(sbom_file).write_text(json.dumps(bill(crates, uses, target), indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
