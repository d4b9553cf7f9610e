"""The benchmark harness behind `fastrl bench`."""

from fastrl.bench.case import Case, Entry, WrongAnswer, model_case

__all__ = ["Case", "Entry", "WrongAnswer", "model_case"]
