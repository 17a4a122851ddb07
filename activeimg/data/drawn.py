"""What the sources that draw their own specimens share."""

from collections.abc import Callable
from dataclasses import replace

from activeimg.data.cache import Contents, cached
from activeimg.data.config import DataConfig
from activeimg.data.specimens import Specimens
from activeimg.errors import UserError


def drawn_specimens(
    config: DataConfig, build: Callable[[], Contents], settings: object
) -> Specimens:
    """Open or build the cache entry of `synthetic_count` specimens."""
    if config.path is not None:
        raise UserError(
            f"The {config.source} specimens are generated, so {config.path} would not be read. "
            "Leave out --data, or use the `images` preset for your own folder."
        )
    origin = (config.source, config.synthetic_count)
    return replace(cached(build, origin=origin, version=None, settings=settings), synthetic=True)
