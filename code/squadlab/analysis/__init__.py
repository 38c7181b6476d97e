"""Showing people what a model does."""
