"""What also runs under ``env_python``: on Python 3.8, with NumPy and the env's packages alone."""
