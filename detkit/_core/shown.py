"""What all results share."""

from pathlib import Path


class Shown:
    inputs: tuple[Path, ...]
    """The files that it came from. No export writes over them."""

    def _repr_html_(self) -> str:
        from detkit.report.summaries import summary  # the one import that runs up the layers

        return summary(self, format="html")
