"""Writers of model files with random weights. They need only numpy."""
