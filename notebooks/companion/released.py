"""A study's release, from which a chapter shows the figures and reads the numbers."""

import base64
import html
from pathlib import Path

import pandas as pd
from IPython.display import HTML, display

from misscvae_lite.report.notebook import say


class Release:
    """The folder around a report. Outputs go by name, since their numbers depend on the study."""

    def __init__(self, report: Path) -> None:
        self.folder = report.parent

    def _file(self, folder: str, name: str, suffix: str) -> Path:
        files = (self.folder / folder).glob(f"*{suffix}")
        (file,) = (file for file in files if file.stem.split("_", 2)[2] == name)
        return file

    def numbers(self, name: str) -> pd.DataFrame:
        """Return a released table, or the numbers in a released figure."""
        return pd.read_csv(self._file("tables", name, ".csv"))

    def figure(self, name: str, caption: str, alt: str) -> None:
        """Show a released figure as it is, with the chapter's own caption."""
        png = base64.b64encode(self._file("figures", name, ".png").read_bytes()).decode()
        picture = (
            f'<img alt="{html.escape(alt)}" width="900" style="max-width:100%;height:auto" '
            f'src="data:image/png;base64,{png}">'
        )
        display(HTML(f'<div class="book-figure">{picture}</div>'))
        say(f"**Figure.** {caption}")
