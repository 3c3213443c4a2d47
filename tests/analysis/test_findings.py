"""A finding's words come from its figures, and code goes by its subjects."""

import pytest
from synthetic import Variant, write_sweep

from rlsweep.analysis.findings import Finding
from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.sequential import conclusion
from rlsweep.results.seeds import Drop, SequentialTest


def test_users_names_are_figures_and_never_part_of_the_template(tmp_path):
    variants = [Variant(f"{{{name}}}", finals=(7,) * 5, workers=2) for name in "abcde"]
    best, *rest = variant_results(write_sweep(tmp_path, variants, records=False))
    template = "{best:workers} has {best:final_return} on {n:#seed}, like {rest}."
    found = Finding("tied", template, best=best, n=5, rest=rest).extended("On {env}: ", env="{e}")
    assert found.text == (
        'On {e}: "{a}" (2 workers) has 7 (every seed) on 5 seeds, like "{b}", "{c}" and 2 others.'
    )
    assert found.subjects == [best, *rest]


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ({"left": []}, "no variant has a final return for two seeds."),
        ({}, 'Not decided yet: 2 of 2 variants are left ("a" and "b").'),
        ({"ending": "max", "gap": 3.0}, "they differ by at most 3 in final return. A higher"),
        ({"ending": "close", "gap": 0.0}, '"a" and "b" are left, and all of them scored alike.'),
        ({"ending": "winner", "left": ["a"]}, '"a" has no rival to be compared with after 4 seeds'),
        (
            {"ending": "winner", "left": ["a"], "dropped": {"b": Drop(seeds=4, by="final_return")}},
            "and every other variant is significantly worse on final return.",
        ),
    ],
)
def test_each_end_of_auto_seeds_has_its_sentence(state, said):
    both = {"by": "final_return", "variants": ["a", "b"], "left": ["a", "b"], "seeds": 4}
    assert said in str(conclusion(SequentialTest(**both | state)))
