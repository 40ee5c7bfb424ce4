"""The command line and the adapters for River and scikit-learn."""
