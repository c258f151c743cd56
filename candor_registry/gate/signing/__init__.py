"""Keys, and the signatures that make stored documents trustworthy."""
