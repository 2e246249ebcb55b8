"""The estimator: scikit-learn's conventions around the encoding and the solver."""

import math
import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ctrmetrics import _kernels
from ctrmetrics._inputs import as_numbers, bad_value, check_pairing, skips_absent_rows
from ctrmetrics._kernels import Array
from ctrmetrics.baseline.columns import Columns
from ctrmetrics.baseline.diagnosis import (
    NotFinite,
    Separated,
    SingularHessian,
    refuse_one_class_values,
)
from ctrmetrics.baseline.encoding import Encoding, learn_encoding
from ctrmetrics.baseline.factoring import unit_diagonal
from ctrmetrics.baseline.newton import Progress, minimise
from ctrmetrics.baseline.objective import Objective, Point
from ctrmetrics.baseline.steps import MAX_UNPENALISED_VALUES
from ctrmetrics.errors import Fault

_DEFAULTS = {"l2": 1.0, "categorical": None, "tol": 1e-8, "max_iter": 100}


class ConvergenceWarning(UserWarning):
    """The fit stopped before it reached the optimum."""


class NotFittedError(ValueError, AttributeError):
    """The model is used before `LogisticRegression.fit`."""


@dataclass(frozen=True, eq=False)
class _Model:
    """The solver's coefficients, which predict without the rounding of a far-off intercept."""

    encoding: Encoding
    coefficients: Array
    stderr: Array | None

    def for_users(self, own_units: Array) -> Array:
        return _read_only(own_units[self.encoding.public_order][None])


class LogisticRegression:
    """Logistic regression on raw columns, by damped Newton-Raphson.

    It minimises the summed log loss plus ``l2 / 2 * sum(coef_ ** 2)``. The intercept is free.
    Columns need no scaling and no one-hot encoding.

    Parameters
    ----------
    l2 : float, default 1.0
        The penalty, which is ``1 / C`` of scikit-learn. With 0 the fit is maximum likelihood:
        each field's first value in sorted order is its reference, and separated classes or
        collinear columns are errors.
    categorical : list of str or int, optional
        Columns of numbers to treat as fields, by name or by position from 0. Text and categorical
        columns always are. Each value of a field gets a coefficient, the missing value included.
        A value unseen in training adds nothing.
    tol : float, default 1e-8
        The fit ends once a step promises to lower the objective by at most this share.
    max_iter : int, default 100
        The most Newton steps. Running out gives a `ConvergenceWarning`.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_coefficients)
        In the order of the columns, and within a field in the order of its values.
    intercept_ : ndarray of shape (1,)
        The logit's constant term.
    feature_names_ : ndarray of shape (n_coefficients,)
        ``"price"`` for a number, ``"site=news"`` for a field's value.
    stderr_, intercept_stderr_ : ndarray or None
        The standard errors of ``coef_`` and ``intercept_``, with weights counted as repeats of
        rows. ``None`` under a penalty.
    n_iter_ : int
        The Newton steps taken on all the rows.
    converged_ : bool
        Whether they reached the optimum.
    objective_ : float
        The penalised loss at the last step.
    classes_ : ndarray of shape (2,)
        The labels of a non-click and of a click.

    Examples
    --------
    >>> X = {"site": ["news", "news", "news", "games", "games", "games"]}
    >>> model = LogisticRegression(l2=0).fit(X, [1, 1, 0, 1, 0, 0])
    >>> model.feature_names_.tolist(), model.coef_.round(4).tolist()
    (['site=news'], [[1.3863]])
    >>> model.predict_proba({"site": ["news"]}).round(4).tolist()
    [[0.3333, 0.6667]]
    """

    _estimator_type = "classifier"  # what scikit-learn before 1.6 reads in place of tags

    def __init__(
        self, *, l2: float = 1.0, categorical: Any = None, tol: float = 1e-8, max_iter: int = 100
    ) -> None:
        self.l2 = l2
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter

    @skips_absent_rows
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress | None = None
    ) -> "LogisticRegression":
        """Fit the model, and return it.

        Parameters
        ----------
        X : matrix, data frame or mapping of name to column
            The features: numbers, and fields of text or categories.
        y : array-like
            The labels: booleans, 0/1 or -1/+1.
        sample_weight : array-like, optional
            Zero equals deleting the row, and an integer equals repeating it.
        progress : callable, optional
            Called after each Newton step with its number and the objective.
        """
        self._check_parameters()
        columns = Columns(X)
        labels, weights = _read_labels(columns, y, sample_weight)
        encoding, objective = self._pose(columns, labels, weights)
        try:
            solution = minimise(objective, self.tol, self.max_iter, progress)
        except (Separated, SingularHessian) as failure:
            raise failure.explain(encoding) from None
        except NotFinite:
            columns.check_finite(encoding.numeric)
            raise ValueError("X holds numbers whose squares are too large for a float64") from None

        stderr = None if self.l2 else _standard_errors(objective, solution.point, encoding)
        self._model = _Model(encoding, solution.coefficients, stderr)
        self.classes_ = np.array([min(labels.min(), 0), 1], labels.dtype)
        self.n_features_in_ = encoding.width
        self.n_iter_ = solution.iterations
        self.converged_ = solution.converged
        self.objective_ = solution.point.value
        if not solution.converged:
            advice = "max_iter or l2" if solution.iterations == self.max_iter else "l2"
            message = f"the fit is not at its optimum after step {self.n_iter_}; raise {advice}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Array:
        """Each row's logit. A data frame's columns are found by name, and others are ignored.

        The arguments are those of `fit`.
        """
        model, columns = self._fitted(), Columns(X)
        logits = model.encoding.design(columns).margins(model.coefficients)
        if not np.isfinite(logits).all():
            columns.check_finite(model.encoding.numeric)
            raise ValueError("X holds numbers whose logit is too large for a float64")
        return logits

    def predict_proba(self, X: Any) -> Array:
        """The probabilities of a non-click and of a click, in two columns.

        The arguments are those of `fit`.
        """
        logits = self.decision_function(X)
        probabilities = _kernels.active().probabilities
        return np.column_stack([probabilities(each, True, None) for each in (-logits, logits)])

    def predict(self, X: Any) -> Array:
        """The likelier of ``classes_`` for each row. The arguments are those of `fit`."""
        is_click = self.decision_function(X) > 0
        return np.asarray(self.classes_[is_click.astype(np.intp)])

    @skips_absent_rows
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, as for every scikit-learn classifier.

        It says little about rare clicks: give model selection ``scoring="neg_log_loss"``. The
        arguments are those of `fit`.
        """
        labels, weights = _read_labels(Columns(X), y, sample_weight)
        return float(np.average((self.decision_function(X) > 0) == (labels > 0), weights=weights))

    @property
    def coef_(self) -> Array:
        model = self._fitted()
        return model.for_users(model.encoding.in_own_units(model.coefficients))

    @property
    def intercept_(self) -> Array:
        model = self._fitted()
        return _read_only(model.encoding.in_own_units(model.coefficients)[:1])

    @property
    def stderr_(self) -> Array | None:
        model = self._fitted()
        return None if model.stderr is None else model.for_users(model.stderr)

    @property
    def intercept_stderr_(self) -> Array | None:
        stderr = self._fitted().stderr
        return None if stderr is None else _read_only(stderr[:1])

    @property
    def feature_names_(self) -> Array:
        return _read_only(self._fitted().encoding.public_names)

    @property
    def feature_names_in_(self) -> Array:
        if (names := self._fitted().encoding.names) is None:
            raise AttributeError("the model was fitted on columns without names")
        return np.fromiter(names, object, len(names))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments.

        Parameters
        ----------
        deep : bool
            Ignored, as the model holds no other estimator.
        """
        return {name: getattr(self, name) for name in _DEFAULTS}

    def set_params(self, **params: Any) -> "LogisticRegression":
        """Change the constructor's arguments, and return the model.

        Parameters
        ----------
        **params
            New values, by name.
        """
        for name in params.keys() - _DEFAULTS.keys():
            raise ValueError(f"{name!r} is not a parameter; they are {', '.join(_DEFAULTS)}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = (
            f"{name}={text}" for name, text in shown.items() if text != repr(_DEFAULTS[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_class=False),
            input_tags=InputTags(categorical=True, string=True),
        )

    def _fitted(self) -> _Model:
        if not hasattr(self, "_model"):
            raise NotFittedError("this LogisticRegression is not fitted yet; call fit first")
        return self._model

    def _check_parameters(self) -> None:
        for name, value in {"l2": self.l2, "tol": self.tol}.items():
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise ValueError(f"max_iter must be an integer of at least 1, not {self.max_iter!r}")

    def _pose(
        self, columns: Columns, labels: Array, weights: Array | None
    ) -> tuple[Encoding, Objective]:
        clicks, kept = (labels > 0).view(np.uint8), None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            clicks, weights = clicks[kept], weights[kept]
        if not clicks.any() or clicks.all():
            found = "only clicks" if clicks.any() else "no clicks" if len(clicks) else "no rows"
            among = "" if kept is None else " with a weight above 0"
            raise ValueError(f"a fit needs clicks and non-clicks, but y has {found}{among}")

        l2 = float(self.l2)
        encoding, design = learn_encoding(columns, self.categorical, l2, kept)
        objective = Objective(design, clicks, weights, l2, encoding.field_of_values())
        if not l2:
            refuse_one_class_values(objective, encoding)
            if (values := len(objective.field_of_values)) > MAX_UNPENALISED_VALUES:
                raise ValueError(
                    f"the fields have {values:,} coefficients, and a fit without a penalty takes "
                    f"at most {MAX_UNPENALISED_VALUES:,}; set l2 above 0"
                )
        return encoding, objective


def _read_labels(columns: Columns, y: Any, sample_weight: Any) -> tuple[Array, Array | None]:
    labels = as_numbers(y, "y")
    weights = None if sample_weight is None else as_numbers(sample_weight, "sample_weight")
    check_pairing({"X": columns.columns[0], "y": y, "sample_weight": sample_weight})
    try:
        _kernels.active().survey(labels, labels, weights)
    except Fault as fault:
        column, kind, row = fault.args
        argument, values = ("sample_weight", weights) if column == "weights" else ("y", labels)
        raise bad_value(argument, kind, row, np.asarray(values)[row]) from None
    return labels, None if weights is None else weights.astype(np.float64, copy=False)


def _standard_errors(objective: Objective, point: Point, encoding: Encoding) -> Array:
    """The roots of the inverse Hessian's diagonal, in the columns' own units."""
    matrix, scales = unit_diagonal(objective.hessian(point))
    root = np.linalg.inv(np.linalg.cholesky(matrix)) * scales
    return np.asarray(np.hypot.reduce(encoding.in_own_units(root.T), axis=1))


def _read_only(array: Array) -> Array:
    """Predictions do not read these arrays, so a write to one must not seem to work."""
    array.flags.writeable = False
    return array
