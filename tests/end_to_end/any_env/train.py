from ray import tune
from signals import Signal

import rlsweep


class Scripted(Signal):
    def __init__(self):
        super().__init__("script")


def group(case, env, engines=("fast", "stock"), **settings):
    config = {} if case == "script" else {"case": case}
    return {"env": env, "env_config": config, "engines": engines, **settings}


tune.register_env("tuned_signal", lambda config: Signal(config["case"]))

PPO = {"steps_per_round": 256, "minibatch_size": 128, "num_epochs": 4, "lr": 5e-3, "gamma": 0}
DQN = {"steps_per_round": 64, "updates_per_step": 0.05, "learning_starts": 128, "gamma": 0}
WRAPPERS = ["signals.py:Negated", {"FrameStackObservation": {"stack_size": 2}}]
GROUPS = {
    "class": group("class", "signals.py:Signal"),
    "factory": group("factory", "signals:make"),
    "id": group("id", "Signal-v0", imports=["signals.py"]),
    "config-dict": group("config-dict", "signals.py:Configured"),
    "installed": group("installed", "PackedSignal-v0", imports=["signal_pack"]),
    "tune": group("tune", "tuned_signal"),
    "script": group("script", Scripted),
    "wrappers": group("wrappers", "signals.py:Signal", wrappers=WRAPPERS),
    "camera": group("camera", "signals.py:Signal", ["fast"]),
    "cameras": group("cameras", "signals.py:Signal"),
}
for settings in GROUPS.values():
    settings["params"] = PPO
GROUPS["half-trained"] = group(
    "half-trained", "signals.py:Signal", ["stock"], steps=512, params=PPO | {"lr": 3e-4}
)
GROUPS["dqn"] = group(
    "dqn", "signals.py:Signal", algorithm="dqn", steps=1024, params=DQN | {"lr": 5e-3}
)
GROUPS["beacons"] = {
    "env": "beacons.py:Beacons",
    "steps": "12k",
    "num_envs": 16,
    "params": {"steps_per_round": 512, "minibatch_size": 128, "num_epochs": 4},
}
# RLlib starts a process for each trial's worker, so only the env that is hardest to send gets one.
groups = {}
for name, settings in GROUPS.items():
    for engine in settings.pop("engines", ["fast"]):
        workers = int(engine == "fast" or name == "script")
        groups[f"{name}-{engine}"] = settings | {"engine": engine, "workers": workers}
shared = {"algorithm": "ppo", "steps": 2560, "seeds": 1, "num_envs": 8}
rlsweep.run({**shared, "groups": groups}, out="out")
