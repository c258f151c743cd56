"""One module per command: parse its flags, call its workflow, print the result."""
