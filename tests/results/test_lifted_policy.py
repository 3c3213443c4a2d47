from pathlib import Path

from rlsweep.results.migrations.policy import lifted_policy
from rlsweep.results.store import Store
from rlsweep.sweep.stored_policies import policy_of


def test_of_format_1_only_a_softmax_policy_gets_its_exploration_back():
    store, samples = Store(Path(__file__).parents[1] / "data" / "format-1"), {}
    for trial in store.sweep().trials:
        policy, algorithm = policy_of(store, trial.id, "last"), trial.variant.algorithm
        assert not policy.can_sample
        samples[algorithm] = lifted_policy(policy, algorithm).can_sample
    assert samples == {"ppo": True, "dqn": False}
