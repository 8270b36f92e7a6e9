"""Baselines for the estimators: XGBoost and LightGBM with monotonic constraints."""

import lightgbm
import pandas as pd
import xgboost
from sklearn.model_selection import train_test_split

BOOSTING_PARAMETERS = {"learning_rate": 0.05, "n_estimators": 2000, "n_jobs": 1}
EARLY_STOPPING_ROUNDS = 50


def cast_text_to_category(X):
    """Cast the non-numeric columns to ``category``, since neither library accepts strings."""
    text_columns = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    return X.astype(dict.fromkeys(text_columns, "category"))


def _split_validation_set(X, y, is_classification, seed):
    return train_test_split(
        X, y, test_size=0.2, random_state=seed, stratify=y if is_classification else None
    )


def fit_xgboost(X, y, monotonic_signs, is_classification, seed):
    X, X_validation, y, y_validation = _split_validation_set(X, y, is_classification, seed)
    model = (xgboost.XGBClassifier if is_classification else xgboost.XGBRegressor)(
        **BOOSTING_PARAMETERS,
        max_depth=4,
        subsample=0.8,
        monotone_constraints=tuple(monotonic_signs.get(name, 0) for name in X),
        early_stopping_rounds=EARLY_STOPPING_ROUNDS,
        enable_categorical=True,
        random_state=seed,
    )
    return model.fit(X, y, eval_set=[(X_validation, y_validation)], verbose=False)


def fit_lightgbm(X, y, monotonic_signs, is_classification, seed):
    X, X_validation, y, y_validation = _split_validation_set(X, y, is_classification, seed)
    model = (lightgbm.LGBMClassifier if is_classification else lightgbm.LGBMRegressor)(
        **BOOSTING_PARAMETERS,
        min_child_samples=10,
        monotone_constraints=[monotonic_signs.get(name, 0) for name in X],
        monotone_constraints_method="intermediate",
        random_state=seed,
        verbose=-1,
    )
    early_stopping = lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)
    return model.fit(X, y, eval_X=X_validation, eval_y=y_validation, callbacks=[early_stopping])
