"""Turn a data set's images into vectors, and cache them."""
