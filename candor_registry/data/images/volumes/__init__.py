"""Turn a volume or a clip into the flat slices that an encoder sees. `reading` is the way in."""
