"""What all results share."""

from pathlib import Path


class Shown:
    inputs: tuple[Path, ...]
    """The files that it came from, which an export must spare."""

    def _repr_html_(self) -> str:
        from detkit.report.summaries import summary  # the one import that runs up the layers

        return summary(self, format="html")
