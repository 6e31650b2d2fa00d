"""Where a sweep keeps its files: in a folder, or in an S3 bucket."""
