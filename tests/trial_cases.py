"""Small trials that between them use every algorithm, network and kind of space."""

from jobs import TOYS, toy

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


def actor_critic(algorithm, env=None, **params):
    env = env or toy(actions="box")
    return SMALL | env | {"algorithm": algorithm, "params": _REPLAY | params}


def goal_env(name, **config):
    return {"env": f"{TOYS.with_name('goal_envs.py')}:{name}", "env_config": config}


def shown(rule):
    return {"demonstrations": f"{DEMONSTRATORS}:{rule}"}


def game(name, **config):
    return {"env": f"{TOYS.with_name('small_games.py')}:{name}", "env_config": config}


_NO_SEED = {"record_info": []}
DEMONSTRATORS = TOYS.with_name("demonstrators.py")
MASKED = {"action_mask": True}
CASES = {
    "ppo box": ppo(toy(actions="box")),
    "ppo multi": ppo(toy(actions="multi"), hiddens=[33]),
    "ppo camera and vector": ppo(toy("Watched", vector=True)),
    "dqn": dqn(),
    "dqn camera": dqn(toy("Watched"), prioritized=False),
    "dqn discrete observations": dqn(toy("Rounded"), n_step=1, max_hold=None),
    "ppo masks": ppo(toy("Fenced", actions="multi")) | MASKED,
    "ppo memory and masks": ppo(toy("Fenced"), lstm_size=6, target_kl=1e-5) | MASKED,
    "ppo mixed": ppo(toy("Geared"), init_std=0.5, activation="silu"),
    "dqn masks": dqn(toy("Fenced")) | MASKED,
    "ppo overlap": ppo(toy(actions="box"), lstm_size=4) | {"overlap": True},
    "dqn overlap": dqn() | {"overlap": True},
    "sac": actor_critic("sac", noise_correlation=0.5),
    "sac camera": actor_critic("sac", toy("Watched", actions="box"), updates_per_step=0.01),
    "td3": actor_critic("td3", noise_correlation=0.9, policy_delay=3, activation="elu"),
    "td3 hindsight": actor_critic("td3", goal_env("Tiring", radius=0.6), hindsight=True) | _NO_SEED,
    "dqn hindsight": dqn(goal_env("Walled", discrete=True, ends=True, radius=0.6), hindsight=True)
    | _NO_SEED,
    "ppo demonstrations": ppo(toy("Geared"), lstm_size=4, hiddens=[16]) | shown("gear"),
    "dqn demonstrations": dqn() | shown("choose"),
    "sac demonstrations": actor_critic("sac") | shown("steer"),
    "ddpg": actor_critic("ddpg", exploration_noise=[[0, 0.5], [1000, 0.1]]),
}
# A pool of one, which changes each round, so an open game's opponent has left it at any resume.
_CHANGING = _NO_SEED | {"self_play": {"pool_size": 1, "snapshot_every": 1, "latest_share": 0.2}}
_POOL = _NO_SEED | {"self_play": {"pool_size": 3, "snapshot_every": 200}}
GAMES = {
    "self-play": ppo(game("Nim", largest=24), magnet=0.3) | _CHANGING,
    "self-play dqn": dqn(game("Nim")) | _POOL | {"curriculum": {"smallest": [[0, 4], [900, 9]]}},
    "self-play roles": ppo(game("Quiz", rivals=True), lstm_size=4, magnet=[[0, 0], [900, 0.5]])
    | _POOL
    | {"overlap": True},
    "roles dqn": dqn(game("Quiz", continuous=False)) | _NO_SEED,
}
ALL_CASES = CASES | GAMES
