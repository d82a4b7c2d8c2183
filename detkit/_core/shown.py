"""How results appear in a notebook."""


class Shown:
    def _repr_html_(self) -> str:
        from detkit.report import summary  # the one import that runs up the layers

        return summary(self, format="html")
