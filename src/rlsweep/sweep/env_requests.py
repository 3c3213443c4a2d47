"""The envs that variants ask for: which are the same, and where their code is called."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rlsweep.envs.crashes import run_apart
from rlsweep.envs.loading.lookup import is_built_in
from rlsweep.envs.loading.matching import match_stored
from rlsweep.envs.loading.random_play import random_play
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest, RandomPlay
from rlsweep.results.migrations.recipes import matches_hash
from rlsweep.results.records import SweepRecord
from rlsweep.spec.experiment import Variant

Calls = dict[str, tuple[EnvRequest, Callable[[], Any]]]


def env_key(variant: Variant) -> str:
    return request_key(variant.request)


def request_for_test(variant: Variant) -> EnvRequest:
    """The test env. It is the evaluation env, unless ``test`` changes that."""
    request, settings = variant.evaluation_request, variant.settings.for_test()
    written = variant.document.places.items()
    places = {
        str(path[1]): place for path, place in written if len(path) == 2 and path[0] == "test"
    }
    return replace(
        request,
        config=settings.env_config,
        wrappers=settings.wrappers,
        max_episode_steps=settings.max_episode_steps,
        lessons=settings.final_lesson(settings.evaluation, settings.test),
        places={**request.places, **places},
    )


def request_key(request: EnvRequest) -> str:
    env = request.env if isinstance(request.env, str) else id(request.env)
    options: tuple[Any, ...] = (
        request.config,
        request.wrappers,
        request.max_episode_steps,
        request.record_info,
    )
    adapters = (request.cameras, request.action_mask, request.vectorize, request.env_python)
    options += (request.info_reductions, request.lessons, request.needs_success)
    options += (request.roles, request.sides)
    return repr((env, request.imports, request.files, *adapters, *options))


def matched_envs(
    envs: Mapping[str, ResolvedEnv],
    requests: Mapping[str, tuple[EnvRequest, float | None]],
    stored: SweepRecord,
) -> dict[str, ResolvedEnv]:
    users = [*stored.variants, *(trial.variant for trial in reversed(stored.earlier))]
    cameras = {
        key: v.settings.get("cameras")
        for v in users
        for key in (v.env_key, v.scoring_env_key, v.test_env_key)
    }
    recipes = {
        key: stored.envs[key].recipe for key in (*cameras, *stored.envs) if key in stored.envs
    }
    guessed = [recipe for key, recipe in recipes.items() if cameras.get(key) is None]
    return {
        key: match_stored(
            envs[key],
            [*recipes.values()],
            guessed if r.cameras is None else [],
            timeout_s,
            matches_hash,
        )
        for key, (r, timeout_s) in requests.items()
    }


def requests_of(variant: Variant) -> tuple[EnvRequest, EnvRequest]:
    return variant.request, variant.evaluation_request


def distinct_requests(variants: Sequence[Variant]) -> dict[str, tuple[EnvRequest, float | None]]:
    """Each env as it was first asked for, with the time that one call of it may take."""
    found: dict[str, tuple[EnvRequest, float | None]] = {}
    for variant in variants:
        for request in requests_of(variant):
            found.setdefault(request_key(request), (request, timeout_of(variant)))
    # Last, so that nothing which they import, read or set can bear on the others.
    for variant in (variant for variant in variants if variant.settings.test):
        request = request_for_test(variant)
        found.setdefault(request_key(request), (request, timeout_of(variant)))
    return found


def call_all(calls: Calls, in_process: bool) -> dict[str, Any]:
    """The user's code may crash or hang, so by default it runs in a process of its own."""
    pairs = list(calls.values())
    here = in_process or all(is_built_in(request) for request, _ in pairs)
    results = [call() for _, call in pairs] if here else run_apart(pairs)
    return dict(zip(calls, results, strict=True))


def play_at_random(in_process: bool, variant: Variant, env: ResolvedEnv, steps: int) -> RandomPlay:
    if env.factory.is_unity or not steps:  # Each start of Unity's editor costs a click.
        return RandomPlay()
    call = partial(random_play, env, steps, timeout_of(variant))
    played: RandomPlay = call_all({"": (variant.request, call)}, in_process)[""]
    return played


def timeout_of(variant: Variant) -> float | None:
    """The check has a shorter limit of its own, unless the user set one."""
    recovery = variant.settings.recovery
    return recovery.env_timeout if "env_timeout" in recovery.model_fields_set else None
