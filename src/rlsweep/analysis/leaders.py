"""Whose play the report shows: on each env, the best seed of the top variant."""

from dataclasses import dataclass, replace

from rlsweep.analysis.ranking import Ranking, best_trial
from rlsweep.analysis.table import Table
from rlsweep.results.clips import recording_file
from rlsweep.results.records import VariantRecord
from rlsweep.results.store import Store
from rlsweep.spec.trial import Trial

MOST_LEADERS = 6


@dataclass(frozen=True)
class LeadingTrial:
    ranking: Ranking
    trial: Trial[VariantRecord]
    """Under the id that it has in ``store``."""
    store: Store
    file: str
    """Where its recording belongs."""


def leading_trials(table: Table) -> list[LeadingTrial]:
    stored, found = table.stored, []
    for ranking in [ranking for ranking in table.rankings if ranking.contenders][:MOST_LEADERS]:
        top = ranking.contenders[0]
        key = best_trial(stored, top.finished)
        trial = next(t for t in stored.sweep.trials if (t.id, t.variant.name) == (key, top.name))
        store, own_id = stored.homes.get(key, (stored.store, key))
        trial, manifest = replace(trial, id=own_id), stored.manifests[key]
        if "last" in manifest.policies:
            file = recording_file(stored.sweep, trial, manifest)
            found.append(LeadingTrial(ranking, trial, store, file))
    return found
