"""Fit a credit risk score with hard monotonic constraints to simulated loans, and audit it.

Usage: python examples/risk_score.py [PLOT_PATH]  (default: risk_score.png)
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import hintfast as hf

MONOTONICITY = hf.Monotonicity(
    increasing=["debt_ratio", "late_payments"], decreasing=["income", "savings"], output="default"
)


def simulate_loans(row_count, rng):
    """Return a data frame with skewed amounts, categories and missing values, and the outcomes."""
    loans = pd.DataFrame(
        {
            "income": rng.lognormal(10.6, 0.45, row_count).round(-2),
            "debt_ratio": rng.beta(2, 4, row_count),
            "late_payments": rng.poisson(0.7, row_count),
            "savings": pd.Categorical.from_codes(
                rng.integers(3, size=row_count), ["none", "some", "ample"], ordered=True
            ),
            "purpose": pd.Categorical(rng.choice(["car", "home", "business"], row_count)),
        }
    )
    odds = np.exp(
        -1.4
        - 1.3 * np.log(loans["income"] / 40_000)
        + 6 * np.maximum(loans["debt_ratio"] - 0.3, 0)
        + 0.8 * np.sqrt(loans["late_payments"])
        - 0.5 * loans["savings"].cat.codes
        + 0.6 * (loans["purpose"] == "business")
    )
    loans.loc[rng.random(row_count) < 0.08, "income"] = np.nan
    return loans, np.where(rng.random(row_count) < odds / (1 + odds), "default", "repaid")


def main(plot_path="risk_score.png"):
    rng = np.random.default_rng(0)
    (loans, outcomes), (test_loans, test_outcomes) = (
        simulate_loans(n, rng) for n in (2000, 20_000)
    )
    models = {
        "HintClassifier": hf.HintClassifier([MONOTONICITY], random_state=0),
        "unconstrained boosted trees": HistGradientBoostingClassifier(
            learning_rate=0.05, max_depth=3, random_state=0
        ),
    }
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for ax, (title, model) in zip(figure.subplots(1, 2, sharey=True), models.items(), strict=True):
        model.fit(loans, outcomes)
        loss = log_loss(test_outcomes, model.predict_proba(test_loans))
        report = hf.audit(model, loans, [MONOTONICITY], outcomes)
        print(f"{title}: log loss {loss:.3f} on the test set\n{report}\n")
        if not report.ok:
            pair = report["monotonicity"].counterexample
            print("Row 2 has worse values than row 1, but a lower predicted risk:")
            print(pair.assign(risk=model.predict_proba(pair)[:, 0]).to_string(index=False))
        hf.plot.response(
            model, loans, "debt_ratio", [MONOTONICITY], ax, output="default", curves=12
        )
        ax.set_title(title)
    figure.savefig(plot_path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
