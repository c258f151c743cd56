"""What each command does, without parsing flags or printing: one module per command."""
