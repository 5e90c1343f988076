"""Text in aligned columns, the same on a terminal and in a log."""

from collections.abc import Mapping, Sequence

_TEXT = ("kernel", "classifier")


def print_columns(columns: Mapping[str, Sequence[str]]) -> None:
    """Labels go to the left, and numbers to the right."""
    padded = []
    for heading, entries in columns.items():
        width = max(map(len, [heading, *entries]))
        align = str.ljust if heading in _TEXT else str.rjust
        padded.append([align(text, width) for text in (heading, "-" * width, *entries)])
    for row in zip(*padded, strict=True):
        print("  ".join(row).rstrip())
