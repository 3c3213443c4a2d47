"""Lists the problems that `rlsweep table` names in finished folders, to catch false alarms.

    python benchmarks/diagnosis.py results/cartpole-ppo results/acrobot-ppo ...

The exit status is 1 if any is named. Identical episodes are a fact of the env, and do not count.
"""

import sys

from rlsweep.analysis.diagnosis import problems
from rlsweep.analysis.table import Table
from rlsweep.results.versions import open_sweeps


def main(folders: list[str]) -> int:
    alarms = 0
    for folder in folders:
        found = problems(Table.of(open_sweeps([folder])))
        print(f"{folder}: {', '.join(finding.kind for finding in found) or 'none'}")
        for finding in found:
            print(f"    {finding}")
        alarms += sum(finding.kind != "identical_episodes" for finding in found)
    return int(alarms > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
