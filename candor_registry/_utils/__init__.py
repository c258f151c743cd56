"""General helpers that any layer may use. None of them knows about CANDOR."""
