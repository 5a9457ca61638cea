"""The optimizer and the model class with which a loaded network trains on as it did in DL4J."""
