"""The commands as Python calls. Each imports what it needs only once its input has been checked."""
