"""Fetch a public file into the cache and check its sum."""

from pathlib import Path

from activeimg.data.cache import cache_root
from activeimg.errors import UserError


def download(url: str, checksum: str, data_set: str) -> Path:
    """Return the local copy of `url`. `checksum` reads like `md5:<hex>`."""
    path = cache_root() / "downloads" / data_set / url.rpartition("/")[2]
    # A file gets its name only once its sum has passed, so it need not be hashed at every start.
    if path.exists():
        return path

    import pooch
    from rich.console import Console

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with Console(stderr=True).status(f"Downloading {path.name}"):
            pooch.retrieve(url, checksum, fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:  # pooch reports a wrong sum as a ValueError
        raise UserError(
            f"Could not download {url} to {path.parent}: {str(error).rstrip('.')}. "
            "Try again, or fetch the data another way and pass its location with --data."
        ) from error
    return path
