"""What the commands besides `evaluate` do with data, without any printing."""
