"""Says how an env's spaces were read, where the experiment left that open."""

from rlsweep.envs.request import EnvRequest
from rlsweep.envs.spaces.observations import ObservationCodec, key_name


def spaces_notes(observations: ObservationCodec, request: EnvRequest) -> list[str]:
    notes = []
    if observations.mask_size and request.action_mask is None:
        notes.append(
            f"{request.name} offers an action mask, so only legal actions are taken, and the "
            "saved policy needs the mask too. `action_mask: false` ignores it."
        )
    if request.cameras is None:
        notes += [
            f"{request.name}'s {key_name(part.path)} is read as a camera of {height} by {width} "
            f"with {channels} channel{'s' * (channels > 1)}, and gets a CNN. "
            "`cameras: false` flattens it."
            for part, (channels, height, width) in zip(
                observations.cameras, observations.images, strict=True
            )
        ]
    return notes
