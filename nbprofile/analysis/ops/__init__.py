"""Ops, kernels and scopes: where the time goes, by what the model does."""
