"""Feature files: vectors that the user computed, matched to the label table's rows by id."""
