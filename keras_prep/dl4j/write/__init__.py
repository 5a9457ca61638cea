"""The way back: a Keras model as a file that DL4J opens."""
