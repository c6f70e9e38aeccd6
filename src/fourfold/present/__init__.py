"""Text, HTML, plots and explanations, made from plain data."""
