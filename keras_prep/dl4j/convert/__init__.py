"""Stage three: a Keras model from the description and the parameters."""
