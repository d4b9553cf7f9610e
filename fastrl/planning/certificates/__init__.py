"""Bounds on the true values, proved from any candidate. A certificate changes nothing."""
