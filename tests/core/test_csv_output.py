import csv

import pandas as pd

from fastrl.core.csv_output import write_csv


def test_labels_cannot_become_formulas(tmp_path):
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx", "-3", -3, "a=b"]
    write_csv(pd.DataFrame({"=state": labels, "value": -1.5}), tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=state", *(f"'{label}" for label in labels[:6]), "-3", "-3", "a=b"]
    assert rows[1][1] == "-1.5"
