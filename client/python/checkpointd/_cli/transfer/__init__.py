"""The commands `export` and `import`, and the stock savers that they write and read."""
