"""An env with a simulator that detaches as a daemon does, and that stalls when told to."""

import os
import subprocess
import sys
import time
from pathlib import Path

from gymnasium.envs.classic_control import CartPoleEnv

DAEMON = (
    "import os, time\nif not os.fork():\n    print(os.getpid(), flush=True)\n    time.sleep(300)"
)


class Stalling(CartPoleEnv):
    steps = 0

    def step(self, action):
        if "ray" in sys.modules and not self.steps:
            print("the simulator is up")
            with Path(os.environ["SIMULATOR_PID"]).open("w") as file:
                subprocess.run([sys.executable, "-c", DAEMON], stdout=file, start_new_session=True)
            time.sleep(300)
        self.steps += 1
        return super().step(action)
