"""Estimates of the parameters from data, with their errors and a check of fit."""
