"""Files in and out: data sources, data set downloads, CSV output and the archive."""
