"""The model file, and the folder of a result."""
