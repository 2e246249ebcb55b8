"""Adapters for ``lightgbm``, ``xgboost``, ``sklearn`` and ``torchmetrics``.

Each is a module that imports its own library, so this package imports none of them.
"""
