"""Small trials that between them use every algorithm, network and kind of space."""

from jobs import toy

SMALL = {"num_envs": 7, "steps": 1400, "record_info": "seed"}
SMALL |= {"evaluation": {"every": 350, "episodes": 3, "final_episodes": 5}}
_PPO = {"steps_per_round": 140, "minibatch_size": 50, "num_epochs": 2}
_PPO |= {"lr": [[0, 1e-3], [1000, 1e-4]], "entropy_coeff": [[0, 0.1], [1000, 0]]}
_REPLAY = {"steps_per_round": 28, "learning_starts": 100, "buffer_size": 500, "minibatch_size": 32}
_REPLAY |= {"n_step": 3, "prioritized": True, "normalize_observations": True}
_REPLAY |= {"updates_per_step": 0.03}
_DQN = _REPLAY | {"target_update_steps": 330, "epsilon": [[0, 1], [700, 0.1]]}


def ppo(env=None, **params):
    return SMALL | (env or toy()) | {"algorithm": "ppo", "params": _PPO | params}


def dqn(env=None, **params):
    return SMALL | (env or toy()) | {"algorithm": "dqn", "params": _DQN | params}


CASES = {
    "ppo box": ppo(toy(actions="box")),
    "ppo multi": ppo(toy(actions="multi"), hiddens=[33]),
    "ppo camera and vector": ppo(toy("Watched", vector=True)),
    "dqn": dqn(),
    "dqn camera": dqn(toy("Watched"), prioritized=False),
    "dqn discrete observations": dqn(toy("Rounded"), n_step=1),
}
