"""Printing a comparison of runs as a table."""

from spyrl_server.progress import printable
from spyrl_trainer.evaluation.comparison import Comparison


def print_comparison(comparison: Comparison) -> None:
    rows = [[printable(cell) for cell in row] for row in comparison.table()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(printable(comparison.heading()), end="\n\n")
    for row in rows:
        print("   ".join(map(str.ljust, row, widths, strict=True)).rstrip())
    print("", *comparison.notes, sep="\n")
