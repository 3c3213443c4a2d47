"""A stand-in for a Unity player, which speaks ML-Agents' gRPC protocol to the real mlagents-envs.

It runs in that library's Python: ``unity_player.py --mlagents-port PORT [--scene NAME]``.
"""

import argparse
import io
import os
import struct
import uuid
from contextlib import suppress

import grpc
import numpy as np
from mlagents_envs.communicator_objects.command_pb2 import RESET
from mlagents_envs.communicator_objects.observation_pb2 import PNG
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub
from PIL import Image

ENGINE, PARAMETERS = "e951342c", "534c891e"


class Balance:
    """Keep a ball on a tilting plate: 0.1 a step for up to 100 steps, and -1 for dropping it."""

    count, continuous, branches, max_step = 12, 2, (), 100

    def __init__(self, rng, settings):
        self.rng, self.settings = rng, settings

    def begin(self):
        self.place, self.speed = self.rng.uniform(-0.3, 0.3, 2), self.rng.uniform(-0.5, 0.5, 2)

    def observe(self):
        return {"ball": np.concatenate([self.place, self.speed])}

    def forbidden(self):
        return []

    def act(self, continuous, discrete):
        self.speed += 0.1 * (2 * np.array(continuous) + self.place)
        self.place += 0.1 * self.speed
        return (-1.0, True) if np.abs(self.place).max() > 1 else (0.1, False)


class Camera(Balance):
    """Only the camera shows which of three lanes is lit. Naming it pays 1."""

    count, continuous, branches, max_step = 8, 0, (3,), 5

    def begin(self):
        self.lane = self.rng.integers(3)

    def observe(self):
        picture = np.zeros((3, 12, 12), np.uint8)
        picture[1, :, 4 * self.lane : 4 * self.lane + 4] = 255
        return {"eye": picture, "noise": self.rng.uniform(size=2)}

    def act(self, continuous, discrete):
        reward = float(discrete[0] == self.lane)
        self.begin()
        return reward, False


class Masked(Camera):
    """Two cameras and two branches. The player dies of a forbidden action."""

    branches = (3, 2)

    def observe(self):
        return {**super().observe(), "rear": np.zeros((3, 8, 8), np.uint8)}

    def forbidden(self):
        return [n == self.lane for n in range(3)] + [False, False]

    def act(self, continuous, discrete):
        assert discrete[0] != self.lane
        return super().act(continuous, discrete)


class Mixed(Balance):
    """Each step pays the time scale times the parameter `pay`."""

    count, continuous, branches, max_step = 3, 1, (2, 3), 4

    def act(self, continuous, discrete):
        assert (len(continuous), len(discrete)) == (1, 2)
        return self.settings["time_scale"] * self.settings["pay"], False


class Scene:
    def __init__(self, kind, seed, behaviours):
        rng, self.settings, self.behaviours = np.random.default_rng(seed), {}, behaviours
        self.agents = [kind(rng, self.settings) for _ in range(kind.count)]
        self.kind, self.announced = kind, False

    def answer(self, given, output):
        self.read_side_channels(given.side_channel)
        if given.command == RESET:
            self.frame, self.asking = 0, []
            for agent in self.agents:
                agent.begin()
                agent.steps, agent.reward = 0, 0.0
        infos = output.rl_output.agentInfos["Main"].value
        for number, action in zip(self.asking, given.agent_actions["Main"].value):  # noqa: B905
            agent = self.agents[number]
            agent.reward, failed = agent.act(action.continuous_actions, action.discrete_actions)
            agent.steps += 1
            if failed or agent.steps == agent.max_step:
                self.report(infos, number, done=True, max_step_reached=not failed)
                agent.begin()
                agent.steps, agent.reward = 0, 0.0
        # Half of the agents ask for a decision in each frame.
        self.frame += 1
        self.asking = list(range(self.frame % 2, len(self.agents), 2))
        for number in self.asking:
            self.report(infos, number, action_mask=self.agents[number].forbidden())
        for name in () if self.announced else self.behaviours:
            brain = output.rl_initialization_output.brain_parameters.add(brain_name=name)
            brain.action_spec.num_continuous_actions = self.kind.continuous
            brain.action_spec.num_discrete_actions = len(self.kind.branches)
            brain.action_spec.discrete_branch_sizes.extend(self.kind.branches)
            if name != "Main":
                self.report(output.rl_output.agentInfos[name].value, 0)
        self.announced = True

    def report(self, infos, number, **fields):
        info = infos.add(id=100 + number, reward=self.agents[number].reward, **fields)
        for name, values in self.agents[number].observe().items():
            sensor = info.observations.add(name=name, shape=values.shape)
            if values.ndim == 3:
                Image.fromarray(values.transpose(1, 2, 0)).save(file := io.BytesIO(), "PNG")
                sensor.compression_type, sensor.compressed_data = PNG, file.getvalue()
            else:
                sensor.float_data.data.extend(values.tolist())

    def read_side_channels(self, data):
        while data:
            channel, (size,) = (
                uuid.UUID(bytes_le=data[:16]).hex[:8],
                struct.unpack("<i", data[16:20]),
            )
            body, data = data[20 : 20 + size], data[20 + size :]
            (first,), (last,) = struct.unpack("<i", body[:4]), struct.unpack("<f", body[-4:])
            if channel == ENGINE and first == 2:
                self.settings["time_scale"] = last
            elif channel == PARAMETERS:
                self.settings[body[4 : 4 + first].decode()] = last


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--mlagents-port")
    parser.add_argument("--scene", default="Balance")
    parser.add_argument("--version", default="1.5.0")
    parser.add_argument("--behaviours", default="Main")
    parser.add_argument("--die-at", type=int)
    options, _ = parser.parse_known_args()
    channel = grpc.insecure_channel(f"127.0.0.1:{options.mlagents_port}")
    exchange = UnityToExternalProtoStub(channel).Exchange
    hello = UnityMessageProto(header={"status": 200})
    hello.unity_output.rl_initialization_output.communication_version = options.version
    hello.unity_output.rl_initialization_output.capabilities.baseRLCapabilities = True
    seed = exchange(hello, wait_for_ready=True).unity_input.rl_initialization_input.seed
    scene = Scene(globals()[options.scene], seed, options.behaviours.split(","))
    message = UnityMessageProto(header={"status": 200})
    while (reply := exchange(message)).header.status == 200:
        message = UnityMessageProto(header={"status": 200})
        scene.answer(reply.unity_input.rl_input, message.unity_output)
        if scene.frame == options.die_at:
            os._exit(3)


if __name__ == "__main__":
    with suppress(grpc.RpcError):
        main()
