"""Networks with many-valued variables.

`bits` encodes any such network as a Boolean one. Where every sentence bounds one entry of a table,
the encoding is far wider and slower than the network itself, so `search` works on the tables.
"""
