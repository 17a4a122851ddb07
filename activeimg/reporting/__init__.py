"""Tables, figures, the HTML report and Weights & Biases."""
