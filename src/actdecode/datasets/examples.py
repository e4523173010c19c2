"""What the public examples share: their checksums, and writing their files without replacing the user's."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from actdecode.data import InputError, listing
from actdecode.store.atomic import replacing
from actdecode.store.progress import console

HOST = "https://raw.githubusercontent.com"


def checksums(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file that a folder's ``SHA256SUMS`` lists."""
    lines = (folder / "SHA256SUMS").read_text(encoding="utf-8").splitlines()
    return {name: sha256 for sha256, name in map(str.split, lines)}


def require_folder(folder: Path) -> None:
    """Refuse a file as the place for an example."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the example.")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files that a folder lacks, and say which of the others differ from the originals."""
    changed = []
    for name, content in files.items():
        if not (folder / name).exists():
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
        elif (folder / name).read_bytes() != content:
            changed.append(name)
    if changed:
        console.print(
            f"Kept your own {listing(changed)} in {folder}. Delete a file to get the original again."
        )


def as_csv(table: pd.DataFrame) -> bytes:
    """Return a table as the content of a CSV file."""
    return table.to_csv(index=False, lineterminator="\n").encode()
