"""Notes, which let Python read a value back exactly while every other reader sees its portable form.

`describer` writes them and `restorer` reads them. The other modules each know one family of classes.
"""
