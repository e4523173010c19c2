"""Classifiers from outside the package: scikit-learn's, and any that follow its conventions."""
