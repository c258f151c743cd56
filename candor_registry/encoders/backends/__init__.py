"""One loader for each library that an encoder can be saved with."""
