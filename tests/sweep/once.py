"""An env that goes wrong once. A file would count in its id, so a folder remembers that it has."""

import os
from pathlib import Path

from toys import Faulty


class Once(Faulty):
    def is_armed(self):
        if not super().is_armed() or "FAULTS_SEEN" not in os.environ:
            return False
        try:
            Path(os.environ["FAULTS_SEEN"], self.fault).mkdir(parents=True)
        except FileExistsError:
            return False
        return True
