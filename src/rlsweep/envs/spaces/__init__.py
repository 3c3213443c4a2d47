"""The two codecs that stand between an env's spaces and the networks."""

from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec

__all__ = ["ActionCodec", "ObservationCodec"]
