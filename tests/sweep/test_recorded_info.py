import pytest
from markets import first_trial, planned, trained
from tensorboardX.proto.summary_pb2 import Summary

from rlsweep.errors import InputError

RECORDED = {"t": "mean", "even": "mean", "costs.fee": "sum", "never": "sum", "name": "last"}


@pytest.mark.slow
def test_sums_means_and_nested_keys_reach_the_frames_the_summary_and_tensorboard(tmp_path):
    store = trained(tmp_path, record_info=RECORDED)
    numbers = {"t": 3.0, "even": 3.0, "costs.fee": 10.0, "never": 0.0}
    episodes = store.rows(first_trial(store), "episodes")
    assert episodes[list(RECORDED)].drop_duplicates().to_dict("records") == [
        numbers | {"name": "x"}
    ]
    assert store.manifest(first_trial(store)).summary.final_info == numbers
    events = b"".join(path.read_bytes() for path in tmp_path.rglob("events.out.*"))
    for tag in ("info.costs.fee/training", "info.costs.fee/evaluation"):
        assert Summary.Value(tag=tag, simple_value=10).SerializeToString() in events


@pytest.mark.slow
def test_last_values_are_stored_as_a_list_however_they_are_written(tmp_path):
    for written in (["t", "costs.fee"], {"t": "last", "costs": {"fee": None}}):
        [variant] = planned(tmp_path, record_info=written).variants
        assert variant.evaluation["record_info"] == ["t", "costs.fee"]


@pytest.mark.slow
def test_the_check_looks_for_a_summed_key_at_every_step(tmp_path):
    plan = planned(tmp_path, record_info={"even": "sum", "costs.fe": "mean"}).checked()
    [warning] = plan.check(plan.variants[0]).warnings
    assert "costs.fe," in warning and "Did you mean costs.fee?" in warning


def test_an_unknown_reduction_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot take 'max' of t"):
        planned(tmp_path, record_info={"t": "max"})
