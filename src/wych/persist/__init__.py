"""What is kept on disk: saved files and their migrations, checkpoint folders and journals."""
