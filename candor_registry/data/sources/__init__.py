"""Where the images are stored, and how each row of a table finds its own."""
