"""The standard CTR data sets, read from their files as published. Nothing is downloaded."""

from ctrmetrics._extras import needs_extra

with needs_extra("files", "ctrmetrics.datasets"):
    from ctrmetrics.datasets.avazu import load_avazu
    from ctrmetrics.datasets.criteo import load_criteo
    from ctrmetrics.datasets.dataset import Dataset, Split
    from ctrmetrics.datasets.movielens import load_movielens

__all__ = ["Dataset", "Split", "load_avazu", "load_criteo", "load_movielens"]
