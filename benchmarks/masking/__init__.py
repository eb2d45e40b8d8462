"""How often masking misses a secret, and how often it damages source code."""
