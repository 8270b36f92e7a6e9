"""Networks, committees and the fitted state of estimators."""
