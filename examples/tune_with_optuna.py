"""Tunes a table's model with Optuna, on scikit-learn's cross-validation.

It needs `pip install optuna` and estkit's `sklearn` extra.
"""

import optuna
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score, train_test_split

from estkit.sklearn import Classifier


def main(trials=10, folds=3, max_steps=200):
    X, y = load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)

    def model(trial):
        return Classifier(
            model="dnn",
            hidden_units=[trial.suggest_int("units", 16, 256, log=True)],
            learning_rate=trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True),
            dropout=trial.suggest_float("dropout", 0, 0.5),
            max_steps=max_steps,
        )

    def objective(trial):
        return cross_val_score(model(trial), X, y, cv=folds, scoring="neg_log_loss").mean()

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=trials)
    # The test rows have had no say in the choice.
    return study.best_params, model(study.best_trial).fit(X, y).score(X_test, y_test)


if __name__ == "__main__":
    print(main())
