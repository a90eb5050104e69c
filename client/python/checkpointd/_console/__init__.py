"""The console's back end. It is a client of the server, and its routes are private to the page in `console/`."""
