"""Results as people and CI services read them: terminal text, HTML pages and plots."""
