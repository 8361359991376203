"""``cache=``: answers a call from the disk, if the same code has had the same input before."""

from flownb.cache.catalog import COLUMNS, cached_steps, clear_cache
from flownb.cache.plugin import Caching

__all__ = ["COLUMNS", "Caching", "cached_steps", "clear_cache"]
