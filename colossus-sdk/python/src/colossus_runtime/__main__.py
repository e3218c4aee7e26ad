"""The `colossus` command that comes with this package."""

import os
import subprocess
import sys

from ._errors import SidecarError
from ._process import find_program


def main() -> None:
    try:
        argv = [find_program(), *sys.argv[1:]]
    except SidecarError as error:
        sys.exit(str(error))
    if sys.platform == "win32":
        sys.exit(subprocess.call(argv))
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main()
