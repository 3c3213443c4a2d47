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
    def step(self, action):
        # A trial first replays the probe, whose episodes have the seeds 0, 1, 2 and so on.
        if "ray" in sys.modules and self.np_random_seed > 1000:
            print("the simulator is up")
            with Path(os.environ["SIMULATOR_PID"]).open("w") as file:
                subprocess.run([sys.executable, "-c", DAEMON], stdout=file, start_new_session=True)
            time.sleep(300)
        return super().step(action)
