from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]], sides: str) -> str:
    """The first row has the titles. `sides` has a < or a > for each column, and one with only a title is left out."""
    columns = [
        [f"{cell:{side}{max(map(len, column))}}" for cell in column]
        for column, side in zip(zip(*rows), sides)
        if any(column[1:])
    ]
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns))
