"""Proofs and costs of trying a command on a layer. Run each module with `python -m`."""
