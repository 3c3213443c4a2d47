"""With this folder on PYTHONPATH, rlsweep's Ray driver runs stand-ins for its trials."""

import sys

if "rlsweep.sweep.driver" in sys.orig_argv:
    import stand_in_trials

    stand_in_trials.install()
