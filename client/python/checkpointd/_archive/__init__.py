"""The archive file, and checking that a copied thread arrived whole."""
