"""Files that this release does not write: our older formats, and the models of other projects."""
