"""One search for each kind of problem, with its kernel and the packing of its calls."""
