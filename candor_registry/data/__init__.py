"""Label tables and images: reading, checking and fingerprinting them."""
