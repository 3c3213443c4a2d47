"""What `scaling` says of overlapped sampling and learning."""

from dataclasses import dataclass, replace

import pytest
from synthetic import Variant, write_sweep

from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.scaling.families import families
from rlsweep.analysis.scaling.findings import batch_findings
from rlsweep.analysis.scaling.forecast import forecasts
from rlsweep.analysis.scaling.timing import shares

PLAIN = Variant("plain", workers=1, sample_s=1e-3, learn_s=1e-3, sync_s=0)


@dataclass(frozen=True)
class Overlapped(Variant):
    @property
    def record(self):
        record = super().record
        return record.model_copy(update={"settings": record.settings | {"overlap": True}})


def overlapped(workers=1, **changes):
    seconds = PLAIN.steps * max(1e-3 / workers, 1e-3)
    timings = {"train_time_s": seconds, "steps_per_s": PLAIN.steps / seconds}
    fields = {"name": f"overlap {workers}", "workers": workers, "summary": timings}
    return Overlapped(**vars(PLAIN) | fields | changes)


def results(path, *variants):
    return variant_results(write_sweep(path, list(variants), records=False))


def said(path, *variants):
    return {finding.kind: str(finding) for finding in batch_findings(results(path, *variants))}


def test_it_is_suggested_only_where_it_would_pay(tmp_path):
    assert "up to 2" in said(tmp_path / "even", PLAIN)["overlap"]
    for name, changes in {"cheap": {"learn_s": 1e-4}, "alone": {"workers": 0}}.items():
        assert said(tmp_path / name, replace(PLAIN, **changes)) == {}


@pytest.mark.parametrize(
    ("pace", "verdict"), [(PLAIN.pace, "no significant difference"), (40_000, "hurt learning")]
)
def test_the_cost_of_the_lag_is_reported(tmp_path, pace, verdict):
    found = said(tmp_path, PLAIN, overlapped(pace=pace))
    assert list(found) == ["overlap_lag"]
    assert verdict in found["overlap_lag"]


def test_sampling_that_the_learner_hides_gains_nothing_from_more_workers(tmp_path):
    found = results(tmp_path, overlapped(1), overlapped(2))
    assert shares(found[1])["sample"] == 0
    [forecast] = forecasts(*families(found), [12])
    assert forecast.steps_per_s == pytest.approx(1000, rel=0.1)
