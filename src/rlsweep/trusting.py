"""``rlsweep.trust``: saying that a results folder from someone else may be obeyed."""

import os

from rlsweep.cluster.submitted import find_submitted
from rlsweep.results import trust as trusted
from rlsweep.results.store import Store


def trust(folder: str | os.PathLike[str]) -> list[str]:
    """Let this folder, as it is now, run its envs and baselines, and name its cluster's address.

    Folders that you made need none of this. Returns a line for each thing that is now trusted.
    """
    from rlsweep.evaluation.baselines.stored import baseline_content, baseline_folder, read_files

    store, lines = Store(folder), []
    job = find_submitted(store.folder)
    # A job that is still starting has written no results.
    if sweep := store.find_sweep() if job else store.sweep():
        for key, env in sweep.envs.items():
            sources = store.sources(sweep, key)
            trusted.trust(trusted.env_content(env.recipe, sources))
            files = f", with the files in source/{key}" if sources else ""
            lines.append(f"the env {env.recipe['facts']['name']}{files}")
        for name, identity in sorted({b for v in sweep.variants for b in v.baselines.items()}):
            if found := read_files(store, identity):
                trusted.trust(baseline_content(found))
                lines.append(f"the baseline {name}, with the files in {baseline_folder(identity)}")
        lines += trusted.trust_stored_networks(store, sweep)
    if job:
        trusted.trust(job.content)
        on_ray = f"the cluster at {job.jobs_url}, which gets your Ray token"
        lines.append(on_ray if job.jobs_url else f"Slurm's job {job.slurm_id}, which `stop` ends")
    return list(dict.fromkeys(lines))
