"""What is kept on disk: the run folder, the model folder and the HTML page."""
