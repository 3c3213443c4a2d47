"""The two engines. The only package that imports RLlib."""
