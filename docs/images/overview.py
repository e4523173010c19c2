"""Draw the README's picture from the example's results: ``python docs/images/overview.py RESULTS``."""

import sys
from pathlib import Path

from actdecode import Results
from actdecode.report.choosing import leading, summary_of
from actdecode.report.figures.accuracy import Row, draw_dots, key_of
from actdecode.report.figures.answers import draw_confusion
from actdecode.report.figures.style import GREY, as_percent, new_figure, styled
from actdecode.report.wording import count, percent

results = Results.load(sys.argv[1])
rows, lead = [Row(found.protocol, found) for found in leading(results)], results.get()
with styled():
    figure = new_figure(results, 9, 4.5)
    left, right = figure.subfigures(1, 2, width_ratios=[1, 1.12])
    dots, matrix = left.subplots(), right.subplots()
    left.legend(handles=key_of(draw_dots(dots, results, rows, "top1")), loc="outside lower center", ncols=3)
    dots.set(title=f"Top-1 accuracy in {count(len(results.subjects), 'left-out subject')}", xlim=(0, 1))
    for y, row in enumerate(rows):
        summary = summary_of(results, row.found)
        label = f"{percent(summary['top1'])} among {1 / summary['chance']:.0f} actions"
        dots.text(summary["top1"], y - 0.35, label, ha="center", color=GREY)
    bar = right.colorbar(draw_confusion(matrix, lead, 5.5), shrink=0.5, aspect=22)
    as_percent(bar.ax.yaxis)
    bar.outline.set_visible(False)
    matrix.set(title=f"Confusions under {lead.protocol}", aspect="auto")
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=190)
