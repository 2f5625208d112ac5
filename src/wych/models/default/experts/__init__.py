"""The experts. Each is built from stored rows, and writes its view of a row on the sheet."""
