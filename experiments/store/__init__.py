"""What is kept on disk: runs, their models, and a study's list of them."""
