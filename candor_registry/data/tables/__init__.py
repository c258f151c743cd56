"""Read a label file of any format into a table of text, then join and filter it."""
