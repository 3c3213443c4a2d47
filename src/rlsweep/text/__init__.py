"""Tables and findings as text, for the commands and for Python alike."""
