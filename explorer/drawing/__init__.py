"""Where each part of a graph is drawn. It needs no plotting library."""
