"""How long a sweep will take, here and on a cluster: a short trial, and then a simulation."""
