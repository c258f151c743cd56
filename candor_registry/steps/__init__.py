"""The steps of an evaluation, which `pipeline` puts in order."""
