"""What the saver needs to know of a graph's shape."""
