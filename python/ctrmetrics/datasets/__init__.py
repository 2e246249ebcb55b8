"""The standard CTR data sets, read from their files as published. Nothing is downloaded."""

from ..extras import needs_extra

with needs_extra("files", "ctrmetrics.datasets"):
    from .avazu import load_avazu
    from .criteo import load_criteo
    from .dataset import Dataset, Split
    from .movielens import load_movielens

__all__ = ["Dataset", "Split", "load_avazu", "load_criteo", "load_movielens"]
