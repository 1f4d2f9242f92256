"""scikit-learn's models at their defaults, which show whether a network is worth having."""

from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge


def logistic(seed: int, is_regression: bool) -> BaseEstimator:
    return Ridge() if is_regression else LogisticRegression(max_iter=1000, random_state=seed)


def boosting(seed: int, is_regression: bool) -> BaseEstimator:
    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return kind(random_state=seed)
