"""The two codecs that stand between an env's spaces and the networks."""

from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.spaces.roles import Padding, Role

__all__ = ["ActionCodec", "ObservationCodec", "Padding", "Role"]
