"""The messages of the API, as generate.sh writes them."""
