"""Writes the types and the calls of the Python and TypeScript packages from docs/api.schema.json.

    python3 colossus-sdk/generate [--check]

With --check it writes nothing, and fails if a file is stale.
"""

import argparse
import json
import re
import sys
from pathlib import Path

import python_files
import typescript_files
from api import read_api

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--check", action="store_true")
    is_check = parser.parse_args().check

    api = read_api(json.loads((ROOT / "docs/api.schema.json").read_bytes()))
    version = re.findall(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text("utf-8"), re.MULTILINE)[0]
    folders = {
        "colossus-sdk/python/src/colossus_runtime": python_files.files(api, version),
        "colossus-sdk/typescript/src/generated": typescript_files.files(api, version),
    }
    for folder, files in folders.items():
        for name, text in files.items():
            path = ROOT / folder / name
            if not is_check:
                path.write_bytes(text.encode())
            elif not path.exists() or path.read_text("utf-8") != text:
                sys.exit(f"{folder}/{name} is stale; run `python3 colossus-sdk/generate`")


main()
