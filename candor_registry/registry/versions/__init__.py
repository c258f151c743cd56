"""Find, create, update and promote model versions."""
