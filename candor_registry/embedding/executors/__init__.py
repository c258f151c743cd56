"""Run encoders over images, in this process or on Ray."""
