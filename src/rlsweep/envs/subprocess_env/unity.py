"""A Unity ML-Agents scene as an env with many agents, whose episode is never over as a whole."""

from __future__ import annotations

import hashlib
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from .gym_compat import UnsupportedEnvError

_EDITOR_PORT = 5004


def listen_on_loopback() -> None:
    """mlagents-envs would listen on every interface, and has no setting for it.

    Its class is changed, so that this also holds for a user's own env that is built on it.
    """
    try:
        from mlagents_envs import rpc_communicator as rpc
    except Exception:  # It is missing or broken, which only an env that needs it must hear.
        return

    def create_server(self: Any) -> None:
        self.check_port(self.port)
        self.server = rpc.grpc.server(ThreadPoolExecutor(10), options=[("grpc.so_reuseport", 0)])
        self.unity_to_external = rpc.UnityToExternalServicerImplementation()
        rpc.add_UnityToExternalProtoServicer_to_server(self.unity_to_external, self.server)
        try:
            self.server.add_insecure_port(f"127.0.0.1:{self.port}")
        except RuntimeError:
            raise rpc.UnityWorkerInUseException(self.worker_id) from None
        self.server.start()
        self.is_open = True

    rpc.RpcCommunicator.create_server = create_server


def build_files(executable: Path) -> list[Path]:
    """A build's scenes and scripts. Its executable is the same for every game."""
    if executable.parent.name == "MacOS":  # Game.app/Contents/MacOS/Game
        found = sorted(executable.parents[2].rglob("*"))
    else:
        found = sorted(executable.with_name(f"{executable.stem}_Data").rglob("*"))
        found += sorted(executable.parent.glob("GameAssembly.*"))  # Scripts compiled by IL2CPP.
    # The player writes its timers itself, and the Finder its hidden files.
    return [p for p in found if p.is_file() and p.parent.name != "Timers" and p.name[0] != "."]


class Unity:
    """A player takes its seed when it starts, so a reset starts a build anew."""

    many_agents = True

    def __init__(
        self,
        file: str | None = None,
        time_scale: float = 20.0,
        parameters: dict[str, float] | None = None,
        no_graphics: bool = False,
        arguments: list[str] | None = None,
        port: int = _EDITOR_PORT,
        timeout: int = 60,
    ) -> None:
        try:
            from mlagents_envs.env_utils import validate_environment_path
        except ModuleNotFoundError:
            raise UnsupportedEnvError(
                f"`env: unity` needs mlagents-envs, which {sys.executable} does not have.",
                "Install mlagents-envs==1.1.0 in a Python 3.10.12, and name it as env_python.",
            ) from None
        self._file = file and str(Path(file).expanduser().absolute())
        self._executable = self._file and validate_environment_path(self._file)
        if self._file and not self._executable:
            remedy = "Give its executable or .app as env_config.file, or no file for the editor."
            raise UnsupportedEnvError(f"there is no Unity build at {file}.", remedy)
        self._time_scale, self._parameters, self._port = time_scale, parameters or {}, port
        self._options = {"no_graphics": no_graphics, "timeout_wait": int(timeout)}
        self._arguments = [str(argument) for argument in arguments or ()]
        self.metadata: dict[str, Any] = {}
        self._env: Any = None
        self._waiting: set[int] = set()  # Agents that have acted and not yet ended.

    def spaces(self) -> tuple[Any, Any]:
        self.reset(0)
        boxes = [
            ("Box", *((0.0, 1.0) if len(s.shape) == 3 else (-np.inf, np.inf)), s.shape, "float32")
            for s in self._spec.observation_specs
        ]
        size, branches = self._spec.action_spec
        continuous = "Box", -1.0, 1.0, (size,), "float32"
        discrete: Any = ("MultiDiscrete", list(branches), None)
        if size and branches:
            actions: Any = "Dict", [("continuous", continuous), ("discrete", discrete)]
        elif len(branches) == 1:
            actions = "Discrete", branches[0], 0
        else:
            actions = continuous if size else discrete
        return boxes[0] if len(boxes) == 1 else ("Dict", list(zip(self._sensors, boxes))), actions

    def agent_spaces(self) -> list[Any]:
        """Its agents are not known ahead."""
        return []

    def files(self) -> list[str]:
        """Those that only the player opens. The editor has none."""
        return list(map(str, build_files(Path(self._executable)))) if self._executable else []

    def fingerprint(self) -> str:
        found = hashlib.sha256()
        for name in self.files():
            with Path(name).open("rb") as file:
                while block := file.read(2**20):
                    found.update(block)
        return found.hexdigest()

    def reset(self, seed: int | None) -> Any:
        with self._explained():
            if self._file or self._env is None:
                self.close()
                self._env = self._connect(seed or 0)
            self._env.reset()
            self._waiting = set()
            return self._reports()

    def step(self, actions: dict[int, Any]) -> Any:
        from mlagents_envs.base_env import ActionTuple

        if actions:
            (size, branches), given = self._spec.action_spec, [actions[a] for a in self._asking]
            parts = {"continuous" if size else "discrete": given}
            if size and branches:
                parts = {key: [action[key] for action in given] for key in given[0]}
            arrays = {key: np.reshape(part, (len(given), -1)) for key, part in parts.items()}
            self._env.set_actions(self._behaviour, ActionTuple(**arrays))
        with self._explained():
            self._env.step()
            return self._reports()

    def render(self) -> None:
        return None

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            env.close()

    def _connect(self, seed: int) -> Any:
        from mlagents_envs.environment import UnityEnvironment
        from mlagents_envs.side_channel import engine_configuration_channel as engines
        from mlagents_envs.side_channel import environment_parameters_channel as settings

        engine, values = (
            engines.EngineConfigurationChannel(),
            settings.EnvironmentParametersChannel(),
        )
        engine.set_configuration_parameters(
            time_scale=self._time_scale, target_frame_rate=-1, capture_frame_rate=60
        )
        for key, value in self._parameters.items():
            values.set_float_parameter(key, float(value))
        if self._file:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                self._port = probe.getsockname()[1]
        else:
            print(f"Press Play in the Unity editor (port {self._port}).", file=sys.stderr)
        return UnityEnvironment(
            self._file,
            base_port=self._port,
            seed=seed,
            additional_args=self._arguments,
            side_channels=[engine, values],
            **self._options,
        )

    def _reports(self) -> Any:
        """Runs the scene on until an agent has something to say."""
        while not (reports := list(self._read())):
            self._env.step()
        return reports, False

    def _read(self) -> Iterator[Any]:
        specs = self._env.behavior_specs
        if len(specs) > 1:
            raise UnsupportedEnvError(
                f"the scene has several behaviours ({', '.join(specs)}), but gets one policy.",
                "Set the Behavior Type of all but one to Heuristic Only or Inference Only.",
            )
        for self._behaviour, self._spec in specs.items():
            names = [spec.name for spec in self._spec.observation_specs]
            unique = all(names) and len(set(names)) == len(names)
            self._sensors = names if unique else [f"sensor{n}" for n in range(len(names))]
            asking, ended = self._env.get_steps(self._behaviour)
            self._asking = asking.agent_id.tolist()
            for row, agent in enumerate(ended.agent_id.tolist()):
                if agent in self._waiting:
                    self._waiting.remove(agent)
                    cut = bool(ended.interrupted[row])
                    info = {"action_mask": np.ones(sum(self._spec.action_spec[1]), bool)}
                    yield (agent, *self._outcome(ended, row), not cut, cut, info)
            # Unity marks the actions that are forbidden.
            legal = asking.action_mask and ~np.concatenate(asking.action_mask, axis=1)
            for row, agent in enumerate(self._asking):
                observation, reward = self._outcome(asking, row)
                info = {} if legal is None else {"action_mask": legal[row]}
                yield agent, observation, reward * (agent in self._waiting), False, False, info
                self._waiting.add(agent)

    def _outcome(self, steps: Any, row: int) -> tuple[Any, float]:
        seen = [sensor[row] for sensor in steps.obs]
        observation = seen[0] if len(seen) == 1 else dict(zip(self._sensors, seen))
        return observation, float(steps.reward[row]) + float(steps.group_reward[row])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from mlagents_envs import exception

        try:
            yield
        except exception.UnityException as error:
            with suppress(Exception):
                self.close()
            text = " ".join(str(error).split())
            if isinstance(error, exception.UnityWorkerInUseException):
                cause = f"port {self._port} is in use."
                remedy = "The editor serves one env at a time: run with --max-concurrent 1."
            elif "API version is not compatible" in text:
                cause = text.partition(" Please")[0]
                remedy = "Use com.unity.ml-agents and mlagents-envs from the same release."
            elif isinstance(error, exception.UnityTimeOutException):
                cause = f"Unity did not answer within {self._options['timeout_wait']} s."
                remedy = (
                    "See that it plays, with an agent whose Behavior Type is Default. With no "
                    "display, set env_config.no_graphics. If it is slow, raise env_config.timeout."
                )
            else:
                cause = f"the Unity player has stopped, or could not start: {text}"
                remedy = "Its Player.log says why."
            raise UnsupportedEnvError(cause, remedy) from None
