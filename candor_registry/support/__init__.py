"""What every layer may use. None of it knows about CANDOR."""
