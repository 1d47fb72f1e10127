"""Fitting, export, engine building and backtests."""
