"""The separate checks behind ``check_env``."""
