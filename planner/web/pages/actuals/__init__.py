"""The Actuals tab."""
