"""The two codecs that stand between an env's spaces and the networks."""

from rlsweep.envs.actions import ActionCodec
from rlsweep.envs.observations import ObservationCodec

__all__ = ["ActionCodec", "ObservationCodec"]
