"""Finding, importing and building an env, and recording the files behind it."""
