"""Files that DataLad, git-annex or Git LFS lists, but whose content has not been fetched."""

from pathlib import Path

from actdecode.data import InputError

LONGEST_POINTER = 1024
POINTERS = {b"/annex/objects/": "datalad get", b"version https://git-lfs.": "git lfs pull"}
"""How a file that only stands for its content begins, and the command that fetches the content."""


def fetched(path: Path, otherwise: str = "") -> Path:
    """Return a path, unless its content is not here. `otherwise` offers another way out than fetching it."""
    if not path.exists():
        raise InputError(
            f"{path} has not been fetched, or is a link to a file that is gone. In a DataLad data set, fetch "
            f"it with 'datalad get'{otherwise}."
        )
    start = path.read_bytes() if path.is_file() and path.stat().st_size <= LONGEST_POINTER else b""
    for pointer, command in POINTERS.items():
        if start.startswith(pointer):
            raise InputError(
                f"{path} has not been fetched: the file only points to its content. Fetch it with "
                f"'{command}'{otherwise}."
            )
    return path


def present(path: Path) -> Path:
    """As `fetched`, for a path that the user gave, where a slip is likelier than a file that is not fetched."""
    if not (path.exists() or path.is_symlink()):
        raise InputError(f"{path}: there is no such file.")
    return fetched(path)
