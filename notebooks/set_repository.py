"""Write the repository's address into every notebook and the README.

Change `REPOSITORY`, then run this file. Notebooks must carry the address themselves, since Colab
opens one without the rest of the repository.
"""

import re
from pathlib import Path

REPOSITORY = "https://github.com/OWNER/nbprofile"

_FOLDER = Path(__file__).parent
_INSTALL = re.compile(r"pip install -q git\+(https://[\w./-]+)")


def in_colab(address: str) -> str:
    return address.replace("//github.com/", "//colab.research.google.com/github/")


def write(folder: Path, address: str) -> None:
    old = _INSTALL.findall((folder / "quickstart.ipynb").read_text(encoding="utf-8"))[0]
    for file in [*folder.glob("*.ipynb"), *folder.parent.glob("README.md")]:
        text = file.read_text(encoding="utf-8")
        text = text.replace(old, address).replace(in_colab(old), in_colab(address))
        file.write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    write(_FOLDER, REPOSITORY)
