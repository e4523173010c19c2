"""What the commands share: an option, and ways to print."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    import pandas as pd

Overrides = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        help="Change a setting, as KEY=VALUE. The value is TOML, or bare text, or empty for the default. Repeatable.",
    ),
]


def show(title: str, table: "pd.DataFrame", rows: int | None = None) -> None:
    """Print a table, or its first and last `rows`. Fractions are shown as percentages."""
    text = table.to_string(index=False, max_rows=rows, float_format="{:.1%}".format, justify="right")
    print(f"{title} ({len(table):,} rows)" if rows and len(table) > rows else title, text, "", sep="\n")


def tell(kind: str, sentences: Iterable[str]) -> None:
    """Print each sentence on a line that says what kind it is."""
    for sentence in sentences:
        print(f"{kind}: {sentence}")
